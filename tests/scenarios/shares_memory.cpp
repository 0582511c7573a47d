// Usage: shares_memory. Exports a block, and starts itself again to open it.
#include <cuda_runtime_api.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  cudaIpcMemHandle_t handle{};
  void* block = nullptr;
  if (argc > 1) {
    return read(STDIN_FILENO, &handle, sizeof handle) != sizeof handle ||
           cudaIpcOpenMemHandle(&block, handle, cudaIpcMemLazyEnablePeerAccess) != cudaSuccess ||
           cudaIpcCloseMemHandle(block) != cudaSuccess;
  }
  int ends[2];
  if (cudaMalloc(&block, 4096) != cudaSuccess ||
      cudaIpcGetMemHandle(&handle, block) != cudaSuccess || pipe(ends) != 0 ||
      write(ends[1], &handle, sizeof handle) != sizeof handle) {
    return 2;
  }
  dup2(ends[0], STDIN_FILENO);
  if (fork() == 0) execl(argv[0], argv[0], "open", nullptr);
  int status = 0;
  wait(&status);
  return status != 0 ? 3 : 0;
}
