// Usage: random_allocations SEED COMMAND. Threads allocate every kind of memory on two GPUs, and
// free each other's. After each round it prints the simulator's own accounts as JSON and runs
// COMMAND. After the last it kills itself.
#include <cuda.h>

#include <array>
#include <csignal>
#include <functional>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "tests/preload/scenarios/gpu.h"

namespace {

constexpr int kDevices = 2;
constexpr int kThreads = 4;
constexpr int kRounds = 4;
constexpr int kStepsInRound = 300;
constexpr size_t kPage = size_t{2} << 20;

struct Block {
  std::function<void(cudaStream_t)> free;
  void* uncharged = nullptr;  // Managed or pinned: the simulator knows it only by its address.
};

std::mutex mutex;
std::vector<Block> blocks;
std::array<cudaMemPool_t, kDevices> pools;

void Keep(Block block) {
  const std::lock_guard lock(mutex);
  blocks.push_back(std::move(block));
}

void KeepPooled(void* block) {
  Keep({[block](cudaStream_t stream) { MUST(cudaFreeAsync(block, stream)); }});
}

void LaunchOnce(cudaGraph_t graph, cudaStream_t stream) {
  cudaGraphExec_t exec = nullptr;
  MUST(cudaGraphInstantiate(&exec, graph, 0));
  MUST(cudaGraphDestroy(graph));
  MUST(cudaGraphLaunch(exec, stream));
  MUST(cudaStreamSynchronize(stream));
  MUST(cudaGraphExecDestroy(exec));
}

void AllocateInCapture(size_t bytes, cudaStream_t stream) {
  void* scratch = nullptr;
  void* block = nullptr;
  cudaGraph_t graph = nullptr;
  MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  MUST(cudaMallocAsync(&scratch, 2 * bytes, stream));
  MUST(cudaMallocAsync(&block, bytes, stream));
  MUST(cudaFreeAsync(scratch, stream));
  MUST(cudaStreamEndCapture(stream, &graph));
  LaunchOnce(graph, stream);
  KeepPooled(block);
}

void AllocateByNode(size_t bytes, int device, bool generic, cudaStream_t stream) {
  cudaMemAllocNodeParams request{};
  request.poolProps.allocType = cudaMemAllocationTypePinned;
  request.poolProps.location = {cudaMemLocationTypeDevice, device};
  request.bytesize = bytes;
  cudaGraphNodeParams any{};
  any.type = cudaGraphNodeTypeMemAlloc;
  any.alloc.poolProps = request.poolProps;
  any.alloc.bytesize = bytes;
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  MUST(cudaGraphCreate(&graph, 0));
  MUST(generic ? cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &any)
               : cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &request));
  LaunchOnce(graph, stream);
  Keep({[block = generic ? any.alloc.dptr : request.dptr](cudaStream_t later) {
    cudaGraph_t second = nullptr;
    cudaGraphNode_t freeing = nullptr;
    MUST(cudaGraphCreate(&second, 0));
    MUST(cudaGraphAddMemFreeNode(&freeing, second, nullptr, 0, block));
    LaunchOnce(second, later);
  }});
}

// The handle and each mapping end by themselves, in any order.
void AllocatePhysical(int device, uint64_t mappings) {
  CUmemAllocationProp where{};
  where.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  where.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  CUmemGenericAllocationHandle handle = 0;
  MUST(cuMemCreate(&handle, kPage, &where, 0));
  while (mappings-- != 0) {
    CUdeviceptr at = 0;
    MUST(cuMemAddressReserve(&at, kPage, 0, 0, 0));
    MUST(cuMemMap(at, kPage, 0, handle, 0));
    Keep({[at](cudaStream_t) {
      MUST(cuMemUnmap(at, kPage));
      MUST(cuMemAddressFree(at, kPage));
    }});
  }
  Keep({[handle](cudaStream_t) { MUST(cuMemRelease(handle)); }});
}

void AllocateArray(size_t rows) {
  const cudaChannelFormatDesc format{16, 16, 0, 0, cudaChannelFormatKindUnsigned};
  cudaArray_t array = nullptr;
  MUST(cudaMallocArray(&array, &format, 128, rows));
  Keep({[array](cudaStream_t) { MUST(cudaFreeArray(array)); }});
}

void Allocate(std::mt19937_64& random, cudaStream_t stream) {
  const size_t units = 1 + random() % 64;
  const size_t bytes = 512 * units;  // The simulator rounds any other size up.
  const auto anywhere = static_cast<int>(random() % kDevices);
  void* block = nullptr;
  size_t pitch = 0;
  switch (random() % 10) {
    case 0:
      MUST(cudaMalloc(&block, bytes));
      return Keep({[block](cudaStream_t) { MUST(cudaFree(block)); }});
    case 1:
      MUST(cudaMallocPitch(&block, &pitch, 100, units));
      return Keep({[block](cudaStream_t) { MUST(cuMemFree(reinterpret_cast<uintptr_t>(block))); }});
    case 2:
      MUST(cudaMallocAsync(&block, bytes, stream));
      return KeepPooled(block);
    case 3:
      MUST(cudaMallocFromPoolAsync(&block, bytes, pools[anywhere], stream));
      return KeepPooled(block);
    case 4:
      MUST(cudaMallocManaged(&block, bytes));
      return Keep({[block](cudaStream_t) { MUST(cudaFree(block)); }, block});
    case 5:
      MUST(cudaMallocHost(&block, bytes));
      return Keep({[block](cudaStream_t) { MUST(cudaFreeHost(block)); }, block});
    case 6:
      return AllocateArray(units);
    case 7:
      return AllocatePhysical(anywhere, random() % 3);
    case 8:
      return AllocateInCapture(bytes, stream);
    default:
      return AllocateByNode(bytes, anywhere, random() % 2 == 0, stream);
  }
}

void FreeAny(std::mt19937_64& random, cudaStream_t stream) {
  std::unique_lock lock(mutex);
  if (blocks.empty()) return;
  std::swap(blocks[random() % blocks.size()], blocks.back());
  const Block block = std::move(blocks.back());
  blocks.pop_back();
  lock.unlock();
  block.free(stream);
}

void Work(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::array<std::array<cudaStream_t, 2>, kDevices> streams{};
  for (int step = 0; step < kStepsInRound; ++step) {
    const auto device = static_cast<int>(random() % kDevices);
    MUST(cudaSetDevice(device));
    cudaStream_t& stream = streams[device][random() % 2];
    if (stream == nullptr) stream = NewStream();
    if (random() % 2 == 0) {
      Allocate(random, stream);
    } else {
      FreeAny(random, stream);
    }
  }
}

void PrintAccounts() {
  std::array<size_t, kDevices> used{};
  for (int device = 0; device < kDevices; ++device) {
    size_t free = 0;
    MUST(cudaSetDevice(device));
    MUST(cudaDeviceSynchronize());
    MUST(cudaMemGetInfo(&free, &used[device]));
    used[device] -= free;
  }
  std::array<size_t, 2> uncharged{};
  for (const Block& block : blocks) {
    unsigned managed = 0;
    size_t bytes = 0;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void* answers[] = {&managed, &bytes};
    MUST(cuPointerGetAttributes(2, asked, answers, reinterpret_cast<uintptr_t>(block.uncharged)));
    uncharged[managed] += bytes;
  }
  std::printf(R"({"gpu 0": %zu, "gpu 1": %zu, "pinned": %zu, "managed": %zu})", used[0], used[1],
              uncharged[0], uncharged[1]);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape)
int main(int argc, char** argv) {
  if (argc != 3) return 2;
  std::mt19937_64 seeds(std::stoull(Mode(argc, argv)));
  for (int device = 0; device < kDevices; ++device) {
    MUST(cudaDeviceGetDefaultMemPool(&pools[device], device));
  }
  for (int round = 1;; ++round) {
    std::array<std::thread, kThreads> threads;
    for (std::thread& thread : threads) thread = std::thread(Work, seeds());
    for (std::thread& thread : threads) thread.join();
    if (round == kRounds) MUST(cudaDeviceReset());
    PrintAccounts();
    if (round == kRounds) std::raise(SIGKILL);
    MUST(std::system(argv[2]));
  }
}
