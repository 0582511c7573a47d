// Kernels that fault on ROCm, and the ways in which a program may be waiting when they do.
// Usage: faults FAULT [WAIT]
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <csignal>
#include <thread>
#include <vector>

#include "tests/preload/scenarios/gpu.h"

constexpr size_t kCount = 1 << 18;
constexpr size_t kPastTheEnd = kCount + 4096 / sizeof(int);

__global__ void fill(int* data) { data[threadIdx.x] = 1; }
__global__ void scale(int* data) { data[threadIdx.x] *= 2; }
__global__ void store(int* cache, size_t slot) { cache[slot] = 1; }

// An assert also makes HIP start its thread for the GPU's calls to the host.
__global__ void check_index(int index, int size) { assert(index < size); }

__global__ void hold(volatile int* gate) {
  while (*gate == 0) __builtin_amdgcn_s_sleep(100);
}

namespace {

// Clang would merge the two launches of one function, and lose their lines.
[[gnu::noinline]] void Trap(hipStream_t stream) {
  check_index<<<1, 64, 0, stream>>>(9, 8);  // site: trap
}

void Fault(const std::string& fault, int* cache, hipStream_t stream) {
  if (fault == "trap") {
    MUST(hipMemsetAsync(cache, 0, 8, stream));
    return Trap(stream);
  }
  store<<<1, 1, 0, stream>>>(cache, fault == "past" ? kPastTheEnd : 0);  // site: store
}

int* Cache(const std::string& fault) {
  static std::vector<int> pageable(kCount);
  if (fault == "null") return nullptr;
  if (fault == "host") return &pageable[kCount / 2];
  if (fault == "peer") MUST(hipSetDevice(1));
  int* cache = nullptr;
  MUST(hipMalloc(&cache, kCount * sizeof(int)));  // site: cache
  MUST(hipSetDevice(0));
  return cache;
}

// Each thread is inside another kind of wait, behind the kernel, when it faults.
void WaitInEveryWay(const std::string& fault, int* other, int* cache, hipStream_t stream) {
  volatile int* gate = Flag();
  hipEvent_t event = nullptr;
  MUST(hipEventCreate(&event));
  const hipStream_t doomed = NewStream();
  const hipStream_t dependent = NewStream();
  const hipStream_t copying = NewStream();
  const hipStream_t flooded = NewStream();
  volatile int* ran = Flag();
  hold<<<1, 1, 0, stream>>>(gate);
  Fault(fault, cache, stream);
  MUST(hipEventRecord(event, stream));
  for (const hipStream_t each : {doomed, dependent, copying, flooded}) {
    MUST(hipStreamWaitEvent(each, event, 0));
  }
  fill<<<1, 1, 0, dependent>>>(const_cast<int*>(ran));
  static std::atomic<int> given = -1;
  MUST(hipStreamAddCallback(
      dependent, [](hipStream_t, hipError_t status, void*) { given = status; }, nullptr, 0));

  std::atomic<int> launches = 0;
  int results[7] = {};
  int copied = 0;
  const auto flood = [&] {
    void* arguments[] = {&other};
    hipError_t status = hipSuccess;
    for (; status == hipSuccess; ++launches) {
      status = hipLaunchKernel(reinterpret_cast<void*>(scale), 1, 1, arguments, 0, flooded);
    }
    return status;
  };
  std::thread flooder([&] { results[5] = flood(); });
  // Until the queue is full.
  for (int before = -1; before != launches || before < 1000; usleep(50'000)) before = launches;
  std::thread threads[] = {
      std::move(flooder),
      std::thread([&] { results[0] = hipStreamSynchronize(dependent); }),
      std::thread([&] { results[1] = hipEventSynchronize(event); }),
      std::thread([&] { results[2] = hipStreamDestroy(doomed); }),
      std::thread([&] {
        results[3] = hipMemcpyWithStream(&copied, other, 4, hipMemcpyDeviceToHost, copying);
      }),
      std::thread([&] {
        while ((results[4] = hipEventQuery(event)) == hipErrorNotReady) usleep(1000);
      }),
      std::thread([&] { results[6] = hipDeviceSynchronize(); }),
  };
  usleep(100'000);
  *gate = 1;
  for (std::thread& thread : threads) thread.join();
  while (given < 0) usleep(1000);
  // Some versions of HIP destroy a stream without waiting for it.
  if (results[2] == hipSuccess) results[2] = results[0];
  std::printf("waits");
  for (const int result : results) std::printf(" %d", result);
  std::printf(", callback %d, dependent kernel %s\n", given.load(),
              *ran != 0 ? "ran" : "never ran");
}

// As OpenMP's offloading or OpenCL would, in the same process.
void MakeForeignQueue() {
  using Visit = int (*)(uint64_t, void*);
  uint64_t last_agent = 0;
  reinterpret_cast<int (*)(Visit, void*)>(dlsym(RTLD_DEFAULT, "hsa_iterate_agents"))(
      [](uint64_t agent, void* out) { return *static_cast<uint64_t*>(out) = agent, 0; },
      &last_agent);
  using Create = int (*)(uint64_t, unsigned, unsigned, void*, void*, unsigned, unsigned, void**);
  void* queue = nullptr;
  // With its version, as a linked reference has it.
  MUST(reinterpret_cast<Create>(dlvsym(RTLD_DEFAULT, "hsa_queue_create", "ROCR_1"))(
      last_agent, 64, 0, nullptr, nullptr, 0, 0, &queue));
}

// Before ROCm 7, any call that followed these would erase their errors.
void ShowLastErrors(int* data, hipStream_t stream) {
  const auto show = [] {
    const int peeked = hipPeekAtLastError();
    const int taken = hipGetLastError();
    std::printf("%d %d %d\n", peeked, taken, hipGetLastError());
  };
  fill<<<1, 4, 0, stream>>>(data);
  show();
  fill<<<1, 4096, 0, stream>>>(data);
  show();
  void* block = nullptr;
  (void)hipMalloc(&block, kTooMuch);
  show();
  (void)hipFree(&block);
  show();
  std::thread([&] {
    fill<<<1, 4096, 0, stream>>>(data);
    show();
  }).join();
}

void SayWhetherAbortIsHandled() {
  struct sigaction action = {};
  sigaction(SIGABRT, nullptr, &action);
  if (action.sa_handler != SIG_DFL) std::printf("SIGABRT has a handler\n");
}

}  // namespace

int main(int argc, char** argv) {
  const std::string fault = Mode(argc, argv);
  const std::string wait = argc > 2 ? argv[2] : "";
  int* other = DeviceMemory();
  int* cache = Cache(fault);
  const hipStream_t stream = NewStream();
  if (fault == "refusals") return ShowLastErrors(other, stream), 0;
  if (wait == "foreign") MakeForeignQueue();
  fill<<<1, 4, 0, stream>>>(other);
  if (wait != "crowd" && wait != "unproved") MUST(hipStreamSynchronize(stream));
  SayWhetherAbortIsHandled();

  if (wait == "every") {
    WaitInEveryWay(fault, other, cache, stream);
  } else if (wait == "crowd") {
    volatile int* gate = Flag();
    if (fault == "freed") MUST(hipFree(cache));  // site: free
    hold<<<1, 1, 0, stream>>>(gate);
    Fault(fault, cache, stream);
    scale<<<1, 4, 0, stream>>>(other);
    *gate = 1;
  } else {
    Fault(fault, cache, stream);
  }
  if (wait == "exit") {
    // The verdict takes longer than this.
    while (access(getenv("SIMGPU_TRUTH"), F_OK) != 0) usleep(100);
    usleep(5000);
    return 0;
  }
  std::printf("sync %d\n", hipStreamSynchronize(stream));
  void* more = nullptr;
  const int first = hipGetLastError();
  const int second = hipGetLastError();
  std::printf("then %d %d %d", first, second, hipMalloc(&more, 1));
  std::printf(" %d\n", hipStreamDestroy(stream));
  return 3;
}
