// gpuguard's public API. There is nothing to link: without the preload a program that uses this
// header runs as before, the exception is never thrown and the handler is never called.
#ifndef GPUGUARD_GPUGUARD_H_
#define GPUGUARD_GPUGUARD_H_

#include <cxxabi.h>
#include <dlfcn.h>

#include <atomic>
#include <cstddef>
#include <new>
#include <typeinfo>

#pragma GCC visibility push(default)

namespace gpuguard {

// The layouts in this header are shared with the preload, and never change.
struct AllocationFailure {
  std::size_t bytes;  // 0 where the call does not state a size, as for arrays.
  const char* api;    // The call that failed, such as "cudaMalloc".
  int device;         // -1 if unknown.
  int attempt;        // 1, then one more for each retry that the handler asked for.
};

// Thrown from a failed allocation. The last error is cleared and the context is usable.
class OutOfMemory : public std::bad_alloc {
 public:
  OutOfMemory(const AllocationFailure& failure, const char* message) noexcept
      : failure_(failure), message_() {
    for (std::size_t i = 0; i + 1 < sizeof message_ && message[i] != '\0'; ++i) {
      message_[i] = message[i];
    }
  }

  const char* what() const noexcept override { return message_; }
  std::size_t bytes() const noexcept { return failure_.bytes; }
  int device() const noexcept { return failure_.device; }
  const char* api() const noexcept { return failure_.api; }

 private:
  AllocationFailure failure_;
  char message_[160];
};

// Called on the thread whose allocation failed. It may free memory and return true to try again,
// return false to give up, or throw. An exception that nothing would catch counts as giving up.
using OomHandler = bool (*)(const AllocationFailure&);

namespace detail {

using MayThrow = bool (*)(void* call, const std::type_info* type);
using Invoker = bool (*)(OomHandler, const AllocationFailure&, MayThrow, void* call);

struct Preload {
  int version;
  OomHandler (*set_oom_handler)(OomHandler, Invoker);
  OomHandler (*get_oom_handler)();
};

// Compiled into the program, because only the program's own C++ runtime can catch its exceptions.
inline bool Invoke(OomHandler handler, const AllocationFailure& failure, MayThrow may_throw,
                   void* call) {
#ifdef __cpp_exceptions
  try {
    return handler(failure);
#ifdef __GLIBCXX__
  } catch (const abi::__forced_unwind&) {
    throw;
#endif
  } catch (...) {
    if (may_throw(call, abi::__cxa_current_exception_type())) throw;
    return false;
  }
#else
  static_cast<void>(may_throw);
  static_cast<void>(call);
  return handler(failure);
#endif
}

extern "C" const Preload* gpuguard_preload() __attribute__((weak));

inline const Preload* FindPreload() noexcept {
  // A weak reference stays null in an executable that is not position-independent; dlsym needs
  // -ldl before glibc 2.34.
#if __GLIBC__ > 2 || __GLIBC_MINOR__ >= 34
  static const auto entry = [] {
    void* found = dlsym(RTLD_DEFAULT, "gpuguard_preload");
    if (found == nullptr) dlerror();
    return reinterpret_cast<const Preload* (*)()>(found);
  }();
#else
  const auto entry = &gpuguard_preload;
#endif
  return entry != nullptr ? entry() : nullptr;
}

inline std::atomic<OomHandler>& IdleHandler() noexcept {
  static std::atomic<OomHandler> handler(nullptr);
  return handler;
}

}  // namespace detail

// True if the preload is in this process and switched on.
inline bool is_active() noexcept { return detail::FindPreload() != nullptr; }

// Sets the handler for the whole process, or with null removes it. Returns the one before.
inline OomHandler set_oom_handler(OomHandler handler) noexcept {
  const detail::Preload* preload = detail::FindPreload();
  return preload != nullptr ? preload->set_oom_handler(handler, &detail::Invoke)
                            : detail::IdleHandler().exchange(handler);
}

inline OomHandler get_oom_handler() noexcept {
  const detail::Preload* preload = detail::FindPreload();
  return preload != nullptr ? preload->get_oom_handler() : detail::IdleHandler().load();
}

}  // namespace gpuguard

#pragma GCC visibility pop

#endif  // GPUGUARD_GPUGUARD_H_
