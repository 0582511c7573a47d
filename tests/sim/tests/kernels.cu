// Runs the case that its argument names, and prints what the host saw.
#include <cudaTypedefs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <string>

__device__ int bias;

struct Scale {
  char unused;
  double factor;
};

template <class T>
__global__ void fill(T* out, Scale scale) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = static_cast<T>(i * scale.factor) + bias;
}

extern "C" __global__ void sum(int* data) {
  __shared__ int partial[64];
  partial[threadIdx.x] = data[blockIdx.x * blockDim.x + threadIdx.x];
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) atomicAdd(&data[128], partial[0]);
}

static __global__ void store(int* out, long index) {
  __syncthreads();
  if (threadIdx.x == blockDim.x - 1) out[index] = 1;
}

namespace {

__global__ void copy(float4* to, const float4* from) { *to = *from; }

__global__ void check(int value) { assert(value > 0); }

__global__ void spin(volatile int* flag) {
  while (*flag == 0) {
  }
}

// Would print twice if the twin ran the program's constructors.
const int kGreeted = std::printf("start ");

// Forks before the first GPU call. The child writes to a block that the parent shares with it.
int ShareWithChild() {
  int channel[2];
  if (pipe(channel) != 0) return -1;
  cudaIpcMemHandle_t handle;
  void* block = nullptr;
  if (fork() == 0) {
    if (read(channel[0], &handle, sizeof handle) != sizeof handle) _exit(1);
    cudaIpcOpenMemHandle(&block, handle, cudaIpcMemLazyEnablePeerAccess);
    store<<<1, 1>>>(static_cast<int*>(block), 0);
    _exit(cudaIpcCloseMemHandle(block));
  }
  cudaMalloc(&block, 4);
  cudaIpcGetMemHandle(&handle, block);
  int value = 0;
  if (write(channel[1], &handle, sizeof handle) == sizeof handle) wait(nullptr);
  cudaMemcpy(&value, block, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}

}  // namespace

int main(int, char** arguments) {
  const std::string name = arguments[1];
  if (name == "ipc") std::printf("%d ", ShareWithChild());
  int* data = nullptr;
  cudaMalloc(&data, 1024);
  cudaMemset(data, 0, 1024);
  if (name == "compute") {
    int value = 1;
    cudaMemcpyToSymbol(bias, &value, sizeof value);
    fill<<<2, 64>>>(data, Scale{0, 2});
    sum<<<2, 64>>>(data);
    cudaMemcpy(&value, data + 128, sizeof value, cudaMemcpyDeviceToHost);
    std::printf("%d ", value);
  }
  if (name == "layout") {
    size_t offset = 0;
    size_t size = 0;
    for (int i = 0; cudaFuncGetParamInfo((void*)fill<int>, i, &offset, &size) == 0; ++i) {
      std::printf("%zu+%zu ", offset, size);
    }
  }
  if (name == "second-run") {
    store<<<1, 1>>>(data, 0);
    store<<<3, 1>>>(nullptr, 0);
  }
  if (name == "refusable") {
    PFN_cuStreamWriteValue32_v11070 write = nullptr;
    cudaGetDriverEntryPointByVersion("cuStreamWriteValue32", (void**)&write, 12000, 0);
    static int word;
    std::printf("%d ", write(nullptr, reinterpret_cast<CUdeviceptr>(data), 1, 0));
    std::printf("%d ", cudaHostRegister(&word, sizeof word, 0));
  }
  if (name == "overrun") store<<<1, 4>>>(data, 256);
  if (name == "null") store<<<1, 1>>>(nullptr, 0);
  if (name == "misaligned") copy<<<1, 1>>>((float4*)data, (float4*)(data + 1));
  if (name == "assert") check<<<1, 1>>>(0);
  if (name == "shape") check<<<1, 2048>>>(1);
  if (name == "foreign-memory") {
    cudaSetDevice(1);
    store<<<1, 1>>>(data, 0);
  }
  if (name == "host-flag") {
    int* flag = nullptr;
    cudaHostAlloc(&flag, sizeof *flag, cudaHostAllocMapped);
    *flag = 0;
    spin<<<1, 1>>>(flag);
    std::printf("%d ", cudaStreamQuery(nullptr));
    *static_cast<volatile int*>(flag) = 1;
  }
  if (name == "peer-flag") {
    cudaDeviceSynchronize();
    spin<<<1, 1>>>(data);
    cudaSetDevice(1);
    cudaDeviceEnablePeerAccess(0, 0);
    store<<<1, 1>>>(data, 0);
    cudaSetDevice(0);
  }
  std::printf("%d ", cudaGetLastError());
  std::printf("%d", cudaDeviceSynchronize());
}
