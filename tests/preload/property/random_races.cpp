// Random programs on seven streams, with the simulator as the judge of what is ordered.
//
//   random_races make FOLDER FIRST COUNT   needs SIMGPU_PACE=0. For each seed it writes a correct
//       program, and the same without one of its waits. Prints each file's races as pairs of steps
//   random_races run FILE...               runs each in a child, and prints the child's pid
//
// At that pace work runs only when something waits for it. So a step is ordered after another
// exactly if a wait for the one makes the other run.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <random>
#include <semaphore>
#include <string>
#include <thread>
#include <vector>

#include "include/gpuguard/gpuguard.h"
#include "tests/sim/foreign_kernel.h"

namespace gpuguard::random_races {
namespace {

constexpr int kCount = 1024;
constexpr int kHalf = kCount / 2;
constexpr int kBuffers = 4;  // On the GPU. Then come a pinned one, and one for sums.
constexpr int kPinned = kBuffers;
constexpr int kSums = kBuffers + 1;
constexpr int kStreams = 7;
constexpr int kLegacy = 0;
constexpr int kOtherThread = 6;
constexpr int kWorkSteps = 24;

// clang-format off
enum Verb {
  kSet, kCopy, kUpload, kDownload, kPageableUpload, kBlockingUpload, kBlockingDownload,
  kMap, kMapWithoutConst, kBumpPart, kAccumulate, kClearByStruct, kReplay,
  kWaitEvent, kSyncEvent, kPollEvent, kSyncStream, kPollStream, kSyncDevice, kFree, kReadBack,
  kVerbs,
};
// clang-format on

struct Step {
  Verb verb;
  int stream;
  int other;  // The stream that a wait is for.
  int to;
  int from;
  int begin;  // In elements.
  int count;
};
using Program = std::vector<Step>;

struct Access {
  int buffer;
  int begin;
  int count;
  char mode;  // Reads, writes, or adds atomically.
};

std::vector<Access> AccessesOf(const Step& s) {
  const Access write{s.to, s.begin, s.count, 'w'};
  const Access read{s.from, s.begin, s.count, 'r'};
  switch (s.verb) {
    case kSet:
    case kPageableUpload:
    case kBlockingUpload:
    case kBumpPart:
    case kClearByStruct:
      return {write};
    case kCopy:
    case kMap:
    case kMapWithoutConst:
      return {write, read};
    case kUpload:
      return {write, {kPinned, s.begin, s.count, 'r'}};
    case kDownload:
      return {read, {kPinned, s.begin, s.count, 'w'}};
    case kBlockingDownload:
      return {read};
    case kAccumulate:
      return {read, {kSums, 0, 1, 'a'}};
    case kReplay:
      return {{0, 0, kCount, 'r'}, {1, 0, kCount, 'w'}, {2, 0, kHalf, 'w'}};
    default:
      return {};
  }
}

bool Conflict(const Step& one, const Step& other) {
  for (const Access& a : AccessesOf(one)) {
    for (const Access& b : AccessesOf(other)) {
      if (a.buffer == b.buffer && a.begin < b.begin + b.count && b.begin < a.begin + a.count &&
          (a.mode != b.mode || a.mode == 'w')) {
        return true;
      }
    }
  }
  return false;
}

void Must(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "a call failed with %d\n", status);
  _exit(2);
}

struct Pointers {
  float* used;
  float* stale;
  int count;
};

class Gpu {
 public:
  Gpu() {
    std::thread([this] {
      for (;; done_.release()) {
        asked_.acquire();
        task_();
      }
    }).detach();
    for (int i = 2; i < kOtherThread; ++i) {
      Must(cudaStreamCreateWithFlags(&streams_[i], i < 4 ? 0 : cudaStreamNonBlocking));
    }
    for (int i = 0; i < std::ssize(buffers_); ++i) {
      auto** const out = reinterpret_cast<void**>(&buffers_[i]);
      Must(i == kPinned ? cudaMallocHost(out, Bytes(kCount)) : cudaMalloc(out, Bytes(kCount)));
      if (i != kPinned) Must(cudaMemset(*out, 0, Bytes(kCount)));
    }
    Must(cudaEventCreate(&event_));
    cudaGraph_t graph = nullptr;
    Must(cudaStreamBeginCapture(streams_[4], cudaStreamCaptureModeGlobal));
    Launch(map_, kCount, streams_[4], buffers_[0], buffers_[1], kCount);
    Must(cudaMemsetAsync(buffers_[2], 0, Bytes(kHalf), streams_[4]));
    Must(cudaStreamEndCapture(streams_[4], &graph));
    Must(cudaGraphInstantiate(&exec_, graph));
    Must(cudaDeviceSynchronize());
  }

  void Run(const Program& program) {
    for (size_t i = 0; i < program.size(); ++i) Do(program[i], std::to_string(i));
    Must(cudaDeviceSynchronize());
  }

  // The earlier steps that race with step `last`.
  std::vector<size_t> RacesOf(const Program& program, size_t last) {
    if (AccessesOf(program[last]).empty()) return {};
    std::vector<char> began(last);
    for (size_t i = 0; i <= last; ++i) {
      // Nothing can wait for this without waiting for the step behind it.
      if (i < last && Conflict(program[i], program[last])) {
        On(program[i].stream, [&](cudaStream_t stream) {
          Must(cudaLaunchHostFunc(
              stream, [](void* flag) { *static_cast<char*>(flag) = 1; }, &began[i]));
        });
      }
      Do(program[i], "");
    }
    On(program[last].stream, [](cudaStream_t stream) { Must(cudaStreamSynchronize(stream)); });
    std::vector<size_t> races;
    for (size_t i = 0; i < last; ++i) {
      if (began[i] == 0 && Conflict(program[i], program[last])) races.push_back(i);
    }
    Must(cudaDeviceSynchronize());
    return races;
  }

 private:
  static size_t Bytes(int count) { return count * sizeof(float); }

  template <class... Values>
  static void Launch(const sim::ForeignKernel& kernel, int threads, cudaStream_t stream,
                     Values... values) {
    void* arguments[] = {&values...};
    Must(cudaLaunchKernel(kernel.entry(), threads / 128, 128, arguments, 0, stream));
  }

  void On(int stream, const std::function<void(cudaStream_t)>& call) {
    if (stream != kOtherThread) return call(streams_[stream]);
    task_ = [&] {
      Must(cudaSetDevice(0));
      call(cudaStreamPerThread);
    };
    asked_.release();
    done_.acquire();
  }

  void Do(const Step& step, const std::string& label) {
    if (step.verb >= kWaitEvent) return Wait(step);
    On(step.stream, [&](cudaStream_t stream) {
      gpuguard_set_label(label.c_str());
      Work(step, stream);
    });
  }

  void Work(const Step& s, cudaStream_t stream) {
    float* to = buffers_[s.to] + s.begin;
    float* from = buffers_[s.from] + s.begin;
    float* pinned = buffers_[kPinned] + s.begin;
    const size_t bytes = Bytes(s.count);
    switch (s.verb) {
      case kSet:
        return Must(cudaMemsetAsync(to, 0, bytes, stream));
      case kCopy:
        return Must(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
      case kUpload:
        return Must(cudaMemcpyAsync(to, pinned, bytes, cudaMemcpyHostToDevice, stream));
      case kDownload:
        return Must(cudaMemcpyAsync(pinned, from, bytes, cudaMemcpyDeviceToHost, stream));
      case kPageableUpload:
        return Must(cudaMemcpyAsync(to, pageable_.data(), bytes, cudaMemcpyHostToDevice, stream));
      case kBlockingUpload:
        return Must(cudaMemcpy(to, pageable_.data(), bytes, cudaMemcpyHostToDevice));
      case kBlockingDownload:
        return Must(cudaMemcpy(pageable_.data(), from, bytes, cudaMemcpyDeviceToHost));
      case kMap:
        return Launch(map_, s.count, stream, from, to, s.count);
      case kMapWithoutConst:
        return Launch(map_without_const_, s.count, stream, from, to, s.count);
      case kBumpPart:
        return Launch(bump_part_, s.count, stream, buffers_[s.to], s.begin, s.count);
      case kAccumulate:
        return Launch(accumulate_, s.count, stream, from, buffers_[kSums], s.count);
      case kClearByStruct:
        return Launch(clear_, s.count, stream, Pointers{to, from, s.count});
      default:
        return Must(cudaGraphLaunch(exec_, stream));
    }
  }

  void Wait(const Step& s) {
    const auto poll = [](auto query, auto handle) {
      while (query(handle) == cudaErrorNotReady) {
      }
    };
    On(s.other, [&](cudaStream_t stream) {
      if (s.verb <= kPollEvent) Must(cudaEventRecord(event_, stream));
      if (s.verb == kSyncStream) Must(cudaStreamSynchronize(stream));
      if (s.verb == kPollStream) poll(cudaStreamQuery, stream);
    });
    if (s.verb == kWaitEvent) {
      On(s.stream, [&](cudaStream_t stream) { Must(cudaStreamWaitEvent(stream, event_)); });
    }
    if (s.verb == kSyncEvent) Must(cudaEventSynchronize(event_));
    if (s.verb == kPollEvent) poll(cudaEventQuery, event_);
    if (s.verb == kSyncDevice) Must(cudaDeviceSynchronize());
    if (s.verb == kReadBack) {
      Must(cudaMemcpy(pageable_.data(), buffers_[kSums + 1], 4, cudaMemcpyDeviceToHost));
    }
    if (s.verb == kFree) {
      void* block = nullptr;
      Must(cudaMalloc(&block, 256));
      Must(cudaFree(block));
    }
  }

  const sim::ForeignKernel map_{"_Z3mapPKfPfi", sim::Parameters<float*, float*, int>()};
  const sim::ForeignKernel map_without_const_{"_Z5remapPfS_i",
                                              sim::Parameters<float*, float*, int>()};
  const sim::ForeignKernel bump_part_{"_Z4bumpPfii", sim::Parameters<float*, int, int>()};
  const sim::ForeignKernel accumulate_{"_Z3sumPKfPfi", sim::Parameters<float*, float*, int>()};
  const sim::ForeignKernel clear_{"_Z5clear8Pointers", sim::Parameters<Pointers>()};
  std::array<cudaStream_t, kStreams> streams_{cudaStreamLegacy, cudaStreamPerThread};
  std::array<float*, kSums + 2> buffers_{};
  std::array<float, kCount> pageable_{};
  cudaEvent_t event_ = nullptr;
  cudaGraphExec_t exec_ = nullptr;
  std::function<void()> task_;
  std::binary_semaphore asked_{0};
  std::binary_semaphore done_{0};
};

void Save(Gpu& gpu, const Program& program, const std::string& path) {
  std::ofstream(path).write(reinterpret_cast<const char*>(program.data()),
                            static_cast<std::streamsize>(program.size() * sizeof(Step)));
  std::printf("%s", path.c_str());
  for (size_t later = 0; later < program.size(); ++later) {
    for (const size_t earlier : gpu.RacesOf(program, later))
      std::printf(" %zu,%zu", earlier, later);
  }
  std::puts("");
}

// A wait is added only where a race needs one, so that few are spare.
void Make(Gpu& gpu, const std::string& folder, int seed) {
  std::mt19937 random(seed);
  const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
  Program program;
  std::vector<size_t> waits;
  for (int made = 0; made < kWorkSteps; ++made) {
    Step step{
        static_cast<Verb>(below(kWaitEvent)), below(kStreams), 0, below(kBuffers), 0, 0, kCount};
    step.from = (step.to + 1 + below(kBuffers - 1)) % kBuffers;
    if (below(2) == 0) {
      step.count = kHalf;
      step.begin = below(2) * kHalf;
    }
    if (step.verb == kBlockingUpload || step.verb == kBlockingDownload) step.stream = kLegacy;
    program.push_back(step);
    for (std::vector<size_t> races; !(races = gpu.RacesOf(program, program.size() - 1)).empty();) {
      const int verb = kWaitEvent + (below(2) == 0 ? 0 : below(kVerbs - kWaitEvent));
      const Step wait{
          static_cast<Verb>(verb), step.stream, program[races.back()].stream, 0, 0, 0, 0};
      waits.push_back(program.size() - 1);
      program.insert(program.end() - 1, wait);
    }
  }
  Save(gpu, program, folder + "/whole-" + std::to_string(seed));
  if (waits.empty()) return;
  program.erase(program.begin() + static_cast<ptrdiff_t>(waits[below(waits.size())]));
  Save(gpu, program, folder + "/cut-" + std::to_string(seed));
}

int RunInChild(const std::string& path) {
  const pid_t child = fork();
  if (child == 0) {
    Program program;
    std::ifstream file(path);
    for (Step step{}; file.read(reinterpret_cast<char*>(&step), sizeof step);) {
      program.push_back(step);
    }
    static Gpu& gpu = *new Gpu;
    gpu.Run(program);
    std::exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  std::printf("%d\n", child);
  std::fflush(stdout);
  return status;
}

}  // namespace
}  // namespace gpuguard::random_races

int main(int argc, char** argv) {
  using namespace gpuguard::random_races;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 4 && words[0] == "make") {
    static Gpu& gpu = *new Gpu;
    for (int i = 0; i < std::atoi(argv[4]); ++i) Make(gpu, words[1], std::atoi(argv[3]) + i);
    return 0;
  }
  const auto fails = [](const std::string& path) { return RunInChild(path) != 0; };
  return words.size() < 2 || std::any_of(words.begin() + 1, words.end(), fails) ? 2 : 0;
}
