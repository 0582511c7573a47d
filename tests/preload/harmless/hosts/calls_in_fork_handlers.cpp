// The handlers are older than the preload's, as any library's are: they run inside its own.
#include "gpu_work.h"

namespace {

void Register() {
  pthread_atfork([] { printf("before %d\n", cudaFree(nullptr)); },
                 [] { printf("parent %d\n", cudaFree(nullptr)); }, [] { cudaDeviceSynchronize(); });
}

[[gnu::section(".preinit_array"), gnu::used]] void (*const kBeforeAnyLibrary)() = Register;

}  // namespace

int main() {
  const pid_t child = fork();
  if (child == 0) _exit(cudaDeviceSynchronize());
  printf("child %d\n", WEXITSTATUS(StatusOf(child)));
}
