// Usage: long_runs SCENE [COUNT]. What a server does for a long time, before it faults or is
// killed.
#include <atomic>
#include <csignal>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "gpu.h"

__global__ void work(int* value) { *value += 1; }
__global__ void culprit(int* value) { *value = 1; }

GPU(GraphExec_t) Graph(GPU(Stream_t) stream, int nodes, int* good, int* last) {
  GPU(Graph_t) graph = nullptr;
  GPU(GraphExec_t) executable = nullptr;
  MUST(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeGlobal)));
  for (int i = 1; i < nodes; ++i) work<<<1, 1, 0, stream>>>(good);
  culprit<<<1, 1, 0, stream>>>(last);  // site: node
  MUST(GPU(StreamEndCapture)(stream, &graph));
  MUST(GPU(GraphInstantiateWithFlags)(&executable, graph, 0));
  MUST(GPU(GraphDestroy)(graph));
  return executable;
}

// Each request has a stream, and learns of its end from a callback alone.
void Serve(int requests, int* value, bool with_status) {
  static std::atomic<int> done;
  for (int request = 0; request < requests; ++request) {
    const auto stream = NewStream();
    work<<<1, 1, 0, stream>>>(value);
    if (with_status) {
      MUST(GPU(StreamAddCallback)(
          stream,
          [](GPU(Stream_t), GPU(Error_t), void* count) {
            ++*static_cast<std::atomic<int>*>(count);
          },
          &done, 0));
    } else {
      MUST(GPU(LaunchHostFunc)(
          stream, [](void* count) { ++*static_cast<std::atomic<int>*>(count); }, &done));
    }
    while (done <= request) std::this_thread::yield();
    MUST(GPU(StreamDestroy)(stream));
  }
}

// A callback that is captured runs at each replay, with the program's own argument.
void ReplayCallback(GPU(Stream_t) stream, int* value) {
  static int runs;
  GPU(Graph_t) graph = nullptr;
  GPU(GraphExec_t) executable = nullptr;
  work<<<1, 1, 0, stream>>>(value);
  MUST(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeGlobal)));
  MUST(GPU(LaunchHostFunc)(
      stream, [](void* count) { ++*static_cast<int*>(count); }, &runs));
  MUST(GPU(StreamEndCapture)(stream, &graph));
  MUST(GPU(GraphInstantiateWithFlags)(&executable, graph, 0));
  for (int i = 0; i < 3; ++i) MUST(GPU(GraphLaunch)(executable, stream));
  MUST(GPU(StreamSynchronize)(stream));
  std::printf("ran %d times\n", runs);
}

// Random work, events and blocks on streams of every kind, which ends with work unfinished.
void Tangle(int steps, int* value) {
  const GPU(Stream_t) streams[] = {nullptr, NewStream(0), NewStream(0), NewStream(), NewStream()};
  GPU(Event_t) events[3];
  for (auto& event : events) MUST(GPU(EventCreate)(&event));
  std::vector<int*> blocks(10);
  std::minstd_rand random(1);
  for (int step = 0; step < steps; ++step) {
    const auto stream = streams[random() % 5];
    const auto event = events[random() % 3];
    int*& block = blocks[random() % 10];
    work<<<1, 1, 0, streams[random() % 5]>>>(value);
    const unsigned choice = random() % 12;
    if (choice < 3) MUST(GPU(EventRecord)(event, stream));
    if (choice == 3 || choice == 4) MUST(GPU(StreamWaitEvent)(stream, event, 0));
    if (choice == 5) MUST(GPU(EventSynchronize)(event));
    if (choice == 6) MUST(GPU(StreamSynchronize)(stream));
    if (choice == 7) MUST(GPU(Free)(std::exchange(block, DeviceMemory(step + 1))));
  }
}

int main(int argc, char** argv) {
  const std::string scene = Mode(argc, argv);
  const int count = argc > 2 ? std::atoi(argv[2]) : 0;
  int* value = DeviceMemory();
  const auto stream = NewStream();
  if (scene == "host-functions" || scene == "callbacks") {
    Serve(count, value, scene == "callbacks");
    culprit<<<1, 1, 0, stream>>>(nullptr);  // site: after-requests
  } else if (scene == "captured-callback") {
    ReplayCallback(stream, value);
  } else if (scene == "tangle") {
    Tangle(count, value);
  } else if (scene == "large-graph") {
    MUST(GPU(GraphLaunch)(Graph(stream, count, value, nullptr), stream));
  } else if (scene == "killed-in-large-graph") {
    MUST(GPU(GraphLaunch)(Graph(stream, count, value, value), stream));
    std::raise(SIGKILL);
  } else if (scene == "graphs-in-turn") {
    // The first one's block is freed, after the others have long overwritten its arguments.
    int* freed = DeviceMemory();
    std::vector<GPU(GraphExec_t)> graphs(6);
    for (auto& graph : graphs)
      graph = Graph(stream, 100, value, &graph == &graphs[0] ? freed : value);
    for (int i = 0; i < count; ++i) MUST(GPU(GraphLaunch)(graphs[i % 6], stream));
    MUST(GPU(StreamSynchronize)(stream));
    MUST(GPU(Free)(freed));
    MUST(GPU(GraphLaunch)(graphs[0], stream));
  }
  std::printf("status %d\n", GPU(StreamSynchronize)(stream));
}
