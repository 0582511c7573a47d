// Runs the same work in one child after another. In each, malloc starts to refuse the preload a
// little later, until a child gets all that it asks for.
#include <dlfcn.h>

#include <cerrno>

#include "gpu_work.h"

extern "C" void* __libc_malloc(size_t size);

namespace {

constexpr int kWasRefused = 10;
void* preload;
int allowance = -1;
bool refused;

void* ObjectOf(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
}

}  // namespace

extern "C" void* malloc(size_t size) noexcept {
  if (allowance >= 0 && preload != nullptr && ObjectOf(__builtin_return_address(0)) == preload) {
    if (allowance == 0) {
      refused = true;
      errno = ENOMEM;
      return nullptr;
    }
    --allowance;
  }
  return __libc_malloc(size);
}

int main() {
  preload = ObjectOf(dlsym(RTLD_DEFAULT, "gpuguard_preload"));
  for (int allowed = 0;; allowed += 1 + allowed / 40) {
    const pid_t child = fork();
    if (child == 0) {
      allowance = allowed;
      const bool right = Work() == 0 && RunOutOfMemory() == 2 && Fault() == 700;
      if (refused) fputs("refused\n", stderr);
      exit(!right ? 1 : refused ? kWasRefused : 0);
    }
    const int status = StatusOf(child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == kWasRefused) continue;
    if (status != 0) printf("status %#x after %d allocations\n", status, allowed);
    return status != 0;
  }
}
