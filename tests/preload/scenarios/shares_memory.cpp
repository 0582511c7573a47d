// Usage: shares_memory [COUNT [keeps]]. Exports blocks, and starts itself again to open them.
#include <cuda_runtime_api.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>

namespace {

int Import(bool closes) {
  cudaIpcMemHandle_t handle{};
  while (read(STDIN_FILENO, &handle, sizeof handle) == sizeof handle) {
    void* block = nullptr;
    const unsigned flags = cudaIpcMemLazyEnablePeerAccess;
    if (cudaIpcOpenMemHandle(&block, handle, flags) != cudaSuccess) return 1;  // site: open
    if (closes && cudaIpcCloseMemHandle(block) != cudaSuccess) return 1;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string first = argc > 1 ? argv[1] : "1";
  if (first == "open") return Import(argc == 2);
  int ends[2];
  if (pipe(ends) != 0) return 2;
  for (int count = std::stoi(first); count > 0; --count) {
    cudaIpcMemHandle_t handle{};
    void* block = nullptr;
    if (cudaMalloc(&block, 4096) != cudaSuccess ||
        cudaIpcGetMemHandle(&handle, block) != cudaSuccess ||
        write(ends[1], &handle, sizeof handle) != sizeof handle) {
      return 2;
    }
  }
  close(ends[1]);
  dup2(ends[0], STDIN_FILENO);
  if (fork() == 0) execl(argv[0], argv[0], "open", argc > 2 ? argv[2] : nullptr, nullptr);
  int status = 0;
  wait(&status);
  return status != 0 ? 3 : 0;
}
