// Usage: holds_memory MODE. Each mode is one way to hold memory, or to run out of it.
#include <dlfcn.h>
#include <unistd.h>

#include <vector>

#include "tests/preload/scenarios/gpu.h"

constexpr size_t kMiB = size_t{1} << 20;

__global__ void touch(int* values) { values[0] = 1; }

static void Use(void* block) {
  touch<<<1, 1>>>(static_cast<int*>(block));
  MUST(GPU(DeviceSynchronize)());
}

// Each step frees its scratch, and keeps its result if `keeps` says so.
static void Steps(int count, bool (*keeps)(int), std::vector<void*>& kept) {
  for (int step = 0; step < count; ++step) {
    void* scratch = nullptr;
    void* result = nullptr;
    MUST(GPU(Malloc)(&scratch, 2 * kMiB));  // site: scratch
    MUST(GPU(Malloc)(&result, kMiB));       // site: result
    Use(result);
    MUST(GPU(Free)(scratch));
    if (keeps(step)) {
      kept.push_back(result);
    } else {
      MUST(GPU(Free)(result));
    }
  }
}

static void Pool(int blocks, bool initialised) {
  for (int i = 0; i < blocks; ++i) {
    void* block = nullptr;
    MUST(GPU(Malloc)(&block, 4 * kMiB));  // site: pool
    if (initialised) Use(block);
  }
}

static void Kinds() {
  void* block = nullptr;
  MUST(GPU(Malloc)(&block, 8 * kMiB));
  MUST(GPU(Free)(block));
  MUST(GPU(Malloc)(&block, 3 * kMiB));  // site: device
  MUST(GPU(MallocAsync)(&block, kMiB, NewStream()));
  MUST(GPU_HOST_ALLOC(&block, 5 * kMiB, 0));
  MUST(GPU(SetDevice)(1));
  MUST(GPU(Malloc)(&block, 7 * kMiB));
}

static void Fail() {
  void* block = nullptr;
  const int status = GPU(Malloc)(&block, 900 * kMiB);
  const int last = GPU(GetLastError)();
  std::printf("status %d, last error %d, then %d\n", status, last, GPU(GetLastError)());
}

#ifdef CUDART_VERSION
static void CreateCublas() {
  void* cublas = dlopen("libcublas.so.12", RTLD_NOW);
  const auto create = reinterpret_cast<int (*)(void**)>(dlsym(cublas, "cublasCreate_v2"));
  void* handle = nullptr;
  std::printf("cublasCreate %d\n", create(&handle));  // site: cublas
}

static void AddHugeNode() {
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaMemAllocNodeParams request{};
  request.poolProps.allocType = cudaMemAllocationTypePinned;
  request.poolProps.location.type = cudaMemLocationTypeDevice;
  request.bytesize = 900 * kMiB;
  MUST(cudaGraphCreate(&graph, 0));
  std::printf("node %d\n", cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &request));
}

// The simulator charges for a graph's block as it is captured, and the ledger at its launch.
static void HideMemory(size_t bytes) {
  const cudaStream_t stream = NewStream();
  cudaGraph_t graph = nullptr;
  void* block = nullptr;
  MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  MUST(cudaMallocAsync(&block, bytes, stream));
  MUST(cudaStreamEndCapture(stream, &graph));
}
#endif

int main(int argc, char** argv) {
  const std::string mode = Mode(argc, argv);
  std::vector<void*> kept;
  const auto always = [](int) { return true; };
  const auto never = [](int) { return false; };
  if (mode == "kinds") Kinds();
  if (mode.rfind("leak", 0) == 0 || mode == "collects") Steps(200, always, kept);
  if (mode == "leak-then-fails") Fail();
  if (mode == "leak-then-resets") MUST(GPU(DeviceReset)());
  if (mode == "leak-then-waits") {
    std::puts("waiting");
    pause();
  }
  if (mode == "collects") {
    for (void* block : kept) MUST(GPU(Free)(block));
  }
  if (mode == "seldom-leaks")
    Steps(
        400, [](int step) { return step % 20 == 0; }, kept);
  if (mode == "warms-up")
    Steps(
        400, [](int step) { return step < 100; }, kept);
  if (mode == "pool-alone") Pool(200, false);
  if (mode == "pool") {
    Pool(200, true);
    Steps(50, never, kept);
  }
  if (mode == "fails") {
    Pool(100, false);
    Fail();
  }
#ifdef CUDART_VERSION
  if (mode == "cublas") {
    HideMemory(20 * kMiB);
    Pool(250, false);
    CreateCublas();
  }
  if (mode == "node") {
    Pool(100, false);
    AddHugeNode();
  }
#endif
}
