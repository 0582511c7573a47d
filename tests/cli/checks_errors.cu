// A server's way with errors: a check macro, and a callback that logs each finding.
#include <cuda_runtime.h>
#include <gpuguard/gpuguard.h>
#include <unistd.h>

#include <cstdio>
#include <string>

#define CHECK(call)                                                              \
  if (const cudaError_t error = (call)) {                                        \
    std::printf("%s: %s\n", cudaGetErrorName(error), cudaGetErrorString(error)); \
    std::printf("other: %s\n", cudaGetErrorString(cudaErrorMisalignedAddress));  \
    return 1;                                                                    \
  }

__global__ void scatter(float* to, size_t stride) { to[threadIdx.x * stride] = 1; }

void Log(const gpuguard_finding* finding, void* data) {
  std::printf("told %s\n", finding->json);
  std::fflush(stdout);
  if (*static_cast<std::string*>(data) == "stuck") pause();
}

int main(int argc, char** argv) {
  static std::string how = argc > 1 ? argv[1] : "";
  const gpuguard_scope scope = how.empty() ? 0 : gpuguard_on_finding(Log, &how);
  if (how == "ended") gpuguard_end(scope);
  float* values = nullptr;
  CHECK(cudaMalloc(&values, how == "oom" ? size_t{1} << 45 : 1024));
  scatter<<<1, 32>>>(values, size_t{1} << 28);
  CHECK(cudaDeviceSynchronize());
}
