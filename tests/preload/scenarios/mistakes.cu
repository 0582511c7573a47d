// Usage: mistakes MODE [ROUNDS] [kill]. Errors that mislead, and healthy programs that resemble
// them.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "tests/preload/scenarios/gpu.h"

__global__ void innocent(int* value) { *value = 1; }
__global__ void normalise(int* value) { *value = 2; }
template <int kTile>
__global__ void tiled(int* value) {
  *value = kTile;
}

namespace {

constexpr int kTooWide = 2048;

int* value = nullptr;
int rounds = 1;

struct Pool {
  ~Pool() {
    if (block == nullptr) return;
    std::printf("freed with %d\n", GPU(Free)(block));  // site: destructor
    innocent<<<1, 1>>>(block);
    (void)GPU(GetLastError)();
  }
  int* block = nullptr;
} pool;

int CheckedLaunch() {
  innocent<<<1, 1>>>(value);   // site: innocent
  return GPU(GetLastError)();  // site: check
}

void LeaveError(const std::string& how) {
  int attribute = 0;
  void* block = nullptr;
  if (how == "device") (void)GPU(SetDevice)(99);                          // site: device
  if (how == "oom") (void)GPU(Malloc)(&block, kTooMuch);                  // site: oom
  if (how == "probe") (void)GPU(DeviceCanAccessPeer)(&attribute, 0, 99);  // site: probe
  if (how == "launch") normalise<<<1, kTooWide>>>(value);                 // site: launch
}

void Stale(const std::string& how) {
  int status = 0;
  for (int round = 0; round < rounds; ++round) {
    LeaveError(how);
    status = CheckedLaunch();
  }
  std::printf("check %d\n", status);
}

void ManyStaleErrors(int depth) {
  Stale("device");
  if (depth > 1) ManyStaleErrors(depth - 1);
  MUST(CheckedLaunch());
}

void Healthy() {
  // A failure that is cleared at once.
  LeaveError("device");
  (void)GPU(GetLastError)();
  MUST(CheckedLaunch());
  // One that is discarded only after a launch.
  LeaveError("device");
  innocent<<<1, 1>>>(value);
  (void)GPU(GetLastError)();
  MUST(CheckedLaunch());
  // An allocation that is retried, and cleared later.
  void* block = nullptr;
  for (size_t bytes = kTooMuch; GPU(Malloc)(&block, bytes) != 0; bytes = 256) {
    MUST(GPU(DeviceSynchronize)());
  }
  (void)GPU(GetLastError)();
  MUST(CheckedLaunch());

  // Another thread's last error is its own.
  std::thread([] { LeaveError("device"); }).join();
  MUST(CheckedLaunch());

  // Searches for a launch that fits, by shape and by template.
  int threads = 4 * kTooWide;
  do {
    normalise<<<1, threads /= 2>>>(value);
  } while (GPU(GetLastError)() != 0);
  tiled<64><<<1, kTooWide>>>(value);
  if (GPU(GetLastError)() != 0) tiled<8><<<1, 8>>>(value);
  MUST(GPU(DeviceSynchronize)());
}

__global__ void wait_for(volatile int* flag) {
  while (*flag == 0) {
  }
}

void NotReady() {
  volatile int* flag = Flag();
  const GPU(Stream_t) stream = NewStream();
  wait_for<<<1, 1, 0, stream>>>(flag);
  std::printf("query %d\n", GPU(StreamQuery)(stream));
  (void)GPU(PeekAtLastError)();
  *flag = 1;
  MUST(CheckedLaunch());
}

void FailLaunches(const std::string& how) {
  for (int round = 0; round < rounds; ++round) {
    normalise<<<1, how == "refused" ? 32 : kTooWide>>>(value);  // site: normalise
    if (how == "unread") continue;
    const GPU(Error_t) status = GPU(GetLastError)();  // site: dropped
    if (how == "noticed") std::puts(GPU(GetErrorString)(status));
    if (how == "fatal") std::exit(1);
  }
}

void Capture(const std::string& how) {
  const GPU(Stream_t) stream = NewStream(how == "legacy" ? 0 : GPU(StreamNonBlocking));
  const auto allocate = [] {
    void* block = nullptr;
    (void)GPU(Malloc)(&block, 256);  // site: malloc
  };
  int status = 0;
  for (int round = 0; round < rounds; ++round) {
    const auto mode =
        how == "local" ? GPU(StreamCaptureModeThreadLocal) : GPU(StreamCaptureModeGlobal);
    MUST(GPU(StreamBeginCapture)(stream, mode));  // site: begin
    innocent<<<1, 1, 0, stream>>>(value);
    if (how == "malloc" || how == "dies") allocate();
    if (how == "dies") std::exit(1);
    if (how == "thread" || how == "local") std::thread(allocate).join();
    if (how == "sync") (void)GPU(StreamSynchronize)(stream);        // site: sync
    if (how == "legacy") (void)GPU(Memset)(value, 0, sizeof(int));  // site: legacy
    innocent<<<1, 1, 0, stream>>>(value);                           // site: captured
    GPU(Graph_t) graph = nullptr;
    status = GPU(StreamEndCapture)(stream, &graph);
    (void)GPU(GetLastError)();
  }
  std::printf("capture %d\n", status);
}

// Each thread spoils its own capture while the other's is open.
void TwoCaptures() {
  const GPU(Stream_t) outer = NewStream(), inner = NewStream();
  GPU(Graph_t) graph = nullptr;
  MUST(GPU(StreamBeginCapture)(outer, GPU(StreamCaptureModeThreadLocal)));
  std::thread([&] {
    MUST(GPU(StreamBeginCapture)(inner, GPU(StreamCaptureModeThreadLocal)));
    (void)GPU(Free)(value);  // site: inner
    (void)GPU(StreamEndCapture)(inner, &graph);
  }).join();
  (void)GPU(StreamQuery)(outer);  // site: outer
  (void)GPU(StreamEndCapture)(outer, &graph);
}

void Fork(const std::string& how) {
  int count = 0;
  MUST(GPU(GetDeviceCount)(&count));  // site: count
  if (how == "exits" || how == "frees") pool.block = DeviceMemory();
  const pid_t child = fork();
  if (child == 0) {
    if (how == "frees") count = GPU(Free)(pool.block);
    void* block = nullptr;
    for (int round = 0; round < rounds && how == "calls"; ++round) {
      count = GPU(Malloc)(&block, 256);  // site: child
    }
    std::printf("child %d\n", count);
    std::exit(0);
  }
  waitpid(child, nullptr, 0);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string whole = Mode(argc, argv);
  const std::string mode = whole.substr(0, whole.find('-'));
  const std::string how = whole.substr(whole.find('-') + 1);
  if (argc > 2) rounds = std::atoi(argv[2]);
  if (mode == "fork") {
    Fork(how);
    return 0;
  }
  value = DeviceMemory();
  if (mode == "last") {
    LeaveError("launch");
    return 0;
  }
  if (mode == "checked") {
    std::thread([] {
      normalise<<<1, kTooWide>>>(value);
      std::printf("%d\n", GPU(GetLastError)() != 0);
    }).join();
    void* arguments[] = {&value};
    std::printf("%d\n", GPU(LaunchCooperativeKernel)(reinterpret_cast<void*>(normalise), 1,
                                                     kTooWide, arguments, 0, nullptr) != 0);
    return 0;
  }
  if (mode == "stale") Stale(how);
  if (mode == "many") ManyStaleErrors(12);
  if (mode == "healthy") Healthy();
  if (mode == "notready") NotReady();
  if (mode == "launch") FailLaunches(how);
  if (mode == "capture") Capture(how);
  if (mode == "captures") TwoCaptures();
  if (mode == "exit") pool.block = value;
  (void)GPU(DeviceSynchronize)();  // site: last sync
  if (argc > 3) {
    // Enough to wrap the smallest ring.
    for (int call = 0; call < 1000; ++call) (void)GPU(DeviceSynchronize)();
    std::raise(SIGKILL);
  }
}
