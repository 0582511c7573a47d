// Usage: fenced SCENE. Mistakes that raise no error without a fence, and correct uses of memory
// that a fence must not break.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "common.h"

constexpr int kWidth = 128;
constexpr int kTile = 16;
constexpr size_t kMiB = 1 << 20;

// On the simulator these two also stand for the kernels of triton_tiles.py.
extern "C" __global__ void scale_tiles(const float* in, float* out, int rows) {
  for (int at = threadIdx.x; at < kTile * kWidth; at += blockDim.x) {
    const int index = blockIdx.x * kTile * kWidth + at;
    out[index] = index < rows * kWidth ? in[index] * 2 : 0;
  }
}

extern "C" __global__ void scale_rows(const float* in, float* out, int rows) {
  for (int at = threadIdx.x; at < kTile * kWidth; at += blockDim.x) {
    const int index = blockIdx.x * kTile * kWidth + at;
    if (index < rows * kWidth) out[index] = in[index] * 2;
  }
}

__global__ void put(int* to, int index, int value) { to[index] = value; }
__global__ void get(int* to, const int* from, int index) { *to = from[index]; }
__global__ void put_through(int** table) { **table = 1; }
__global__ void put_late(int* to, int value) {
  Linger(100);
  *to = value;
}

#define HOLDS(claim) Holds(claim, #claim)

void Holds(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "it is not so that %s\n", claim);
  std::exit(3);
}

int ValueAt(const int* block) {
  int value = 0;
  MUST(cudaMemcpy(&value, block, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

size_t FreeBytes() {
  size_t free = 0;
  size_t total = 0;
  MUST(cudaMemGetInfo(&free, &total));
  return free;
}

// The kernel behind the culprit is given the same block.
void Tiles(bool masked) {
  float* in = Zeroed<float>(100 * kWidth);
  float* out = Zeroed<float>(100 * kWidth);  // culprit: out
  for (const int rows : {32, 96, 100, 32}) {
    const int tiles = (rows + kTile - 1) / kTile;
    if (!masked) scale_tiles<<<tiles, 32>>>(in, out, rows);  // culprit: tiles
    scale_rows<<<tiles, 32>>>(out, in, rows);
  }
}

void ReadPast() {
  int* table = Zeroed<int>(128);              // culprit: table
  get<<<1, 1>>>(Zeroed<int>(1), table, 129);  // culprit: read
  MUST(cudaDeviceSynchronize());
}

void WriteRowTooMany() {
  int* image = nullptr;
  size_t pitch = 0;
  MUST(cudaMallocPitch(&image, &pitch, 1000, 3));  // culprit: image
  MUST(cudaMemset2D(image, pitch, 0, 1000, 3));
  for (int row = 0; row <= 3; ++row) {
    put<<<1, 1>>>(image, row * pitch / sizeof(int), 1);  // culprit: row
  }
}

void WriteIntoSlack() {
  int* counts = Zeroed<int>(100);  // culprit: counts
  put<<<1, 1>>>(counts, 101, 7);   // culprit: slack
  MUST(cudaFree(counts));
}

// Without a fence, the next block takes the stale one's place. No argument shows the pointer.
void UseAfterFree(bool in_stream) {
  int** table = Zeroed<int*>(1);
  int* stale = nullptr;
  MUST(in_stream ? cudaMallocAsync(&stale, 64, nullptr) : cudaMalloc(&stale, 64));  // culprit: made
  MUST(cudaMemcpy(table, &stale, sizeof stale, cudaMemcpyHostToDevice));
  put_through<<<1, 1>>>(table);
  MUST(in_stream ? cudaFreeAsync(stale, nullptr) : cudaFree(stale));  // culprit: freed
  for (int i = 0; i < 100; ++i) MUST(cudaFree(Zeroed<int>(16)));
  Zeroed<int>(16);
  put_through<<<1, 1>>>(table);  // culprit: stale
  MUST(cudaDeviceSynchronize());
}

template <class Function>
Function* Driver(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
}

void AskAboutBlocks() {
  CUcontext current = nullptr;
  for (const size_t bytes : {size_t{1}, size_t{1000}, 2 * kMiB, 3 * kMiB + 4}) {
    char* block = Zeroed<char>(bytes);
    const auto start = reinterpret_cast<CUdeviceptr>(block);
    const CUdeviceptr last = start + bytes - 1;
    HOLDS(start % 512 == 0);

    CUdeviceptr base = 0;
    size_t size = 0;
    Driver<decltype(cuMemGetAddressRange)>("cuMemGetAddressRange_v2")(&base, &size, last);
    HOLDS(base == start && size == bytes);
    CUcontext owner = nullptr;
    Driver<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent")(&current);
    Driver<decltype(cuPointerGetAttribute)>("cuPointerGetAttribute")(
        &owner, CU_POINTER_ATTRIBUTE_CONTEXT, last);
    HOLDS(owner == current);
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_CONTEXT};
    void* values[] = {&(base = 0), &(owner = nullptr)};
    Driver<decltype(cuPointerGetAttributes)>("cuPointerGetAttributes")(2, names, values, last);
    HOLDS(base == start && owner == current);
    cudaPointerAttributes attributes{};
    MUST(cudaPointerGetAttributes(&attributes, block));
    HOLDS(attributes.type == cudaMemoryTypeDevice && attributes.devicePointer == block);

    MUST(cudaFree(block));
    HOLDS(cudaFree(block) == cudaErrorInvalidValue && cudaGetLastError() == cudaErrorInvalidValue);
  }
}

// Each block is freed while a kernel has yet to write to it.
void FreeUnderKernels() {
  const cudaStream_t stream = NewStream();
  for (const size_t count : {128, 100}) {
    int* block = Zeroed<int>(count);
    put_late<<<1, 1, 0, stream>>>(block, 1);
    MUST(cudaFree(block));
    MUST(cudaStreamQuery(stream));

    MUST(cudaMallocAsync(&block, count * sizeof(int), stream));
    put_late<<<1, 1, 0, stream>>>(block, 1);
    MUST(cudaFreeAsync(block, stream));
    MUST(cudaFree(Zeroed<int>(1)));
  }
}

void Capture() {
  const cudaStream_t stream = NewStream();
  int* result = Zeroed<int>(1);
  int* scratch = nullptr;
  int* late = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  MUST(cudaMallocAsync(&scratch, 64, stream));
  MUST(cudaMalloc(&late, 100));
  put<<<1, 1, 0, stream>>>(scratch, 0, 5);
  get<<<1, 1, 0, stream>>>(late, scratch, 0);
  get<<<1, 1, 0, stream>>>(result, late, 0);
  MUST(cudaFreeAsync(scratch, stream));
  MUST(cudaStreamEndCapture(stream, &graph));
  MUST(cudaGraphInstantiate(&exec, graph, 0));
  MUST(cudaGraphLaunch(exec, stream));
  MUST(cudaStreamSynchronize(stream));
  HOLDS(ValueAt(result) == 5);

  // What a capture forbids stays forbidden.
  MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  HOLDS(cudaMalloc(&late, 100) == cudaErrorStreamCaptureUnsupported);
  cudaStreamEndCapture(stream, &graph);
  cudaGetLastError();
}

void UsePeer() {
  int* early = Zeroed<int>(1);
  MUST(cudaSetDevice(1));
  MUST(cudaDeviceEnablePeerAccess(0, 0));
  MUST(cudaSetDevice(0));
  int* late = Zeroed<int>(1);
  MUST(cudaSetDevice(1));
  put<<<1, 1>>>(early, 0, 4);
  get<<<1, 1>>>(late, early, 0);
  HOLDS(ValueAt(late) == 4);
  MUST(cudaFree(early));
}

// Other processes can change what is free, so it looks at the address.
void Reset() {
  char* block = Zeroed<char>(8 * kMiB);
  MUST(cudaDeviceReset());
  MUST(cudaFree(nullptr));
  cudaPointerAttributes attributes{};
  MUST(cudaPointerGetAttributes(&attributes, block + 7 * kMiB));
  HOLDS(attributes.type == cudaMemoryTypeUnregistered);
  HOLDS(ValueAt(Zeroed<int>(1)) == 0);
}

void Share(char* program) {
  int* block = Zeroed<int>(100);
  put<<<1, 1>>>(block, 0, 6);
  MUST(cudaDeviceSynchronize());
  cudaIpcMemHandle_t handle{};
  MUST(cudaIpcGetMemHandle(&handle, block));
  int ends[2];
  HOLDS(pipe(ends) == 0 && write(ends[1], &handle, sizeof handle) == sizeof handle);
  dup2(ends[0], STDIN_FILENO);
  if (fork() == 0) _exit(execl(program, program, "open", nullptr));
  int status = 1;
  wait(&status);
  HOLDS(status == 0 && ValueAt(block + 99) == 6);
  MUST(cudaFree(block));
}

void Open() {
  cudaIpcMemHandle_t handle{};
  HOLDS(read(STDIN_FILENO, &handle, sizeof handle) == sizeof handle);
  void* block = nullptr;
  MUST(cudaIpcOpenMemHandle(&block, handle, cudaIpcMemLazyEnablePeerAccess));
  get<<<1, 1>>>(static_cast<int*>(block) + 99, static_cast<int*>(block), 0);
  MUST(cudaDeviceSynchronize());
  MUST(cudaIpcCloseMemHandle(block));
}

// For a small, simulated GPU. Prints how many MiB the small blocks took.
void Fill() {
  const size_t before = FreeBytes();
  std::vector<int*> blocks;
  for (int i = 0; i < 100; ++i) blocks.push_back(Zeroed<int>(128));
  std::printf("%zu\n", (before - FreeBytes()) / kMiB);
  for (int* block : blocks) MUST(cudaFree(block));
  void* block = nullptr;
  MUST(cudaMalloc(&block, before - 1000));
  void* more = nullptr;
  HOLDS(cudaMalloc(&more, kMiB) == cudaErrorMemoryAllocation);
  HOLDS(cudaGetLastError() == cudaErrorMemoryAllocation);
  MUST(cudaFree(block));
  MUST(cudaMalloc(&more, kMiB));
}

// Prints the microseconds that a block takes from its allocation to its free.
void Churn() {
  constexpr int kBlocks = 500;
  Zeroed<int>(1);
  for (const size_t bytes : {4096, 4000}) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kBlocks; ++i) {
      void* block = nullptr;
      MUST(cudaMalloc(&block, bytes));
      MUST(cudaFree(block));
    }
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    std::printf("%s %f\n", bytes % 512 == 0 ? "aligned" : "with-slack", time.count() / kBlocks);
  }
}

int main(int argc, char** argv) {
  const std::string scene = argc > 1 ? argv[1] : "";
  if (scene == "tiles" || scene == "masked") Tiles(scene == "masked");
  if (scene == "read") ReadPast();
  if (scene == "pitched") WriteRowTooMany();
  if (scene == "slack") WriteIntoSlack();
  if (scene == "freed" || scene == "freed-async") UseAfterFree(scene == "freed-async");
  if (scene == "queries") AskAboutBlocks();
  if (scene == "frees") FreeUnderKernels();
  if (scene == "capture") Capture();
  if (scene == "peer") UsePeer();
  if (scene == "reset") Reset();
  if (scene == "ipc") Share(argv[0]);
  if (scene == "open") Open();
  if (scene == "fill") Fill();
  if (scene == "churn") Churn();
  MUST(cudaDeviceSynchronize());
}
