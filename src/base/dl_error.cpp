#include "base/dl_error.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace gpuguard {
namespace {

// glibc has no way to set the message, so a dlopen that must fail leaves this one in its place.
// The host's own next dl* call then discards it, exactly as it would have discarded the original.
constexpr char kStandIn[] = "gpuguard: an earlier dlerror message";

struct Messages {
  char* pending;  // What the stand-in stands for.
  // The host's copy. glibc frees its own at the next dl* call, which may be one of ours.
  char* delivered;
  bool asking;  // It is we who call dlerror.
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Messages messages{};

void FreeMessages(void* /*unused*/) {
  free(std::exchange(messages.pending, nullptr));
  free(std::exchange(messages.delivered, nullptr));
}

void Keep(char*& place, char* message) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static pthread_key_t key;
  static bool has_key = false;
  pthread_once(&once, [] { has_key = pthread_key_create(&key, FreeMessages) == 0; });
  if (has_key) pthread_setspecific(key, &messages);
  free(std::exchange(place, message));
}

char* Restore(char* message) {
  const bool stand_in = message != nullptr && strstr(message, kStandIn) != nullptr;
  return stand_in && messages.pending != nullptr ? messages.pending : message;
}

char* TakeDlError() {
  const int saved_errno = errno;
  messages.asking = true;
  // dlerror is declared a leaf, which lets the compiler assume that it never comes back here.
  asm volatile("" ::: "memory");
  char* message = dlerror();
  asm volatile("" ::: "memory");
  messages.asking = false;
  errno = saved_errno;
  return Restore(message);
}

}  // namespace

DlErrorKeeper::DlErrorKeeper() {
  if (const char* pending = TakeDlError()) message_ = strdup(pending);
}

DlErrorKeeper::~DlErrorKeeper() {
  if (message_ != nullptr) {
    SetDlError(message_);
  } else {
    ClearDlError();
  }
}

void SetDlError(char* message) noexcept {
  Keep(messages.pending, message);
  // The mode is invalid, which glibc finds out before it waits for another thread's dlopen.
  [[maybe_unused]] void* absent = dlopen(kStandIn, 0);
}

void ClearDlError() noexcept { TakeDlError(); }

char* DeliverDlError(char* message) noexcept {
  if (message == nullptr || messages.asking) return message;
  const int saved_errno = errno;
  char* copy = strdup(Restore(message));
  if (copy != nullptr) Keep(messages.delivered, copy);
  errno = saved_errno;
  return copy != nullptr ? copy : Restore(message);
}

}  // namespace gpuguard
