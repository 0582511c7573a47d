#include "support/dl_error.h"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

namespace gpuguard {
namespace {

// glibc has no way to set the message, so a look-up that must fail leaves this one in its place.
// The host's own next dl* call then discards it, exactly as it would have discarded the original.
constexpr char kStandIn[] = "gpuguard: an earlier dlerror message";

thread_local char* kept_message = nullptr;

}  // namespace

DlErrorKeeper::DlErrorKeeper() {
  if (const char* pending = RestoreDlError(dlerror())) message_ = strdup(pending);
}

DlErrorKeeper::~DlErrorKeeper() {
  if (message_ == nullptr) {
    dlerror();
    return;
  }
  free(kept_message);
  kept_message = message_;
  [[maybe_unused]] void* absent = dlsym(RTLD_DEFAULT, kStandIn);
}

char* RestoreDlError(char* message) noexcept {
  const bool stand_in = message != nullptr && strstr(message, kStandIn) != nullptr;
  return stand_in && kept_message != nullptr ? kept_message : message;
}

}  // namespace gpuguard
