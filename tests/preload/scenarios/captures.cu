// Captures a graph that forks and joins, while another thread keeps launching on its own stream.
#include <thread>

#include "tests/preload/scenarios/gpu.h"

__global__ void add(int* sum, int term) { atomicAdd(sum, term); }

int main(int argc, char** argv) {
  const bool fault = Mode(argc, argv) == "fault";
  int* sums = DeviceMemory();
  MUST(GPU(Memset)(sums, 0, 2 * sizeof(int)));
  const GPU(Stream_t) origin = NewStream(), branch = NewStream(), bystander = NewStream();
  GPU(Event_t) fork = nullptr, join = nullptr;
  MUST(GPU(EventCreate)(&fork));
  MUST(GPU(EventCreate)(&join));
  MUST(GPU(DeviceSynchronize)());

  // Unfinished work on the stream is what tempts another thread's wait to query it.
  MUST(GPU(MemsetAsync)(sums, 0, sizeof(int), origin));
  MUST(GPU(StreamBeginCapture)(origin, GPU(StreamCaptureModeGlobal)));
  add<<<1, 1, 0, origin>>>(sums, 1);
  MUST(GPU(EventRecord)(fork, origin));
  MUST(GPU(StreamWaitEvent)(branch, fork, 0));
  add<<<1, 1, 0, branch>>>(fault ? nullptr : sums, 10);
  std::thread([&] { add<<<1, 1, 0, bystander>>>(sums + 1, 5); }).join();
  add<<<1, 1, 0, bystander>>>(sums + 1, 5);
  MUST(GPU(EventRecord)(join, branch));
  MUST(GPU(StreamWaitEvent)(origin, join, 0));
  GPU(Graph_t) graph = nullptr;
  MUST(GPU(StreamEndCapture)(origin, &graph));

  GPU(GraphExec_t) executable = nullptr;
  MUST(GPU(GraphInstantiateWithFlags)(&executable, graph, 0));
  MUST(GPU(GraphLaunch)(executable, origin));  // site: replay
  const int status = GPU(DeviceSynchronize)();
  add<<<1, 1, 0, branch>>>(sums, 100);
  (void)GPU(StreamSynchronize)(branch);
  int result[2] = {};
  (void)GPU(Memcpy)(result, sums, sizeof result, GPU(MemcpyDeviceToHost));
  std::printf("status %d, sums %d %d\n", status, result[0], result[1]);
}
