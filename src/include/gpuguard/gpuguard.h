// gpuguard's public API, for C99 and C++11. There is nothing to link: without the preload a program
// that uses this header runs as before, the functions do nothing, the exception is never thrown and
// the handler is never called.
#ifndef GPUGUARD_GPUGUARD_H_
#define GPUGUARD_GPUGUARD_H_

#include <dlfcn.h>
#include <stdint.h>

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this part is C.

#ifdef __cplusplus
#define GPUGUARD_DETAIL_NULL nullptr
extern "C" {
#else
#define GPUGUARD_DETAIL_NULL ((void*)0)
#endif

// A weak reference stays null in an executable that is not position-independent; dlsym needs -ldl
// before glibc 2.34.
#if __GLIBC__ > 2 || __GLIBC_MINOR__ >= 34
#define GPUGUARD_DETAIL_HAS_DLSYM 1
#else
#define GPUGUARD_DETAIL_HAS_DLSYM 0
#endif

// A label, a block or a callback that has begun; 0 if it has not, as without the preload.
typedef uint64_t gpuguard_scope;

// One entry of a list. A text is null where it does not apply. Fields are only ever added.
typedef struct gpuguard_finding {
  struct gpuguard_finding* next;
  const char* kind;    // As in the JSON report: "fault", "oom", "hang"...
  const char* error;   // Such as "cudaErrorIllegalAddress".
  const char* kernel;  // The only suspect, or the one that a hint singles out; see `certain`.
  const char* site;    // Of that suspect, or else of the call: "train.py:18 in forward".
  const char* label;   // Of the same.
  const char* text;    // What gpuguard report prints.
  int certain;
  const char* json;  // As GPUGUARD_FORMAT=json prints it, with nothing left out.
} gpuguard_finding;

// The finding lasts until the callback returns.
typedef void (*gpuguard_finding_callback)(const gpuguard_finding* finding, void* data);

// Shared with the preload and the Python package. Fields are only ever added.
struct gpuguard_detail_calls {
  int version;
  gpuguard_scope (*begin_label)(const char*);
  void (*set_label)(const char*);
  gpuguard_scope (*begin_sync)(const char*);
  gpuguard_scope (*begin_markers)(const char*);
  void (*end)(gpuguard_scope);
  gpuguard_finding* (*read_findings)(void);
  void (*free_findings)(gpuguard_finding*);
  const char* (*log_path)(void);
  // From version 2.
  gpuguard_scope (*on_finding)(gpuguard_finding_callback, void* data, int needs_gil);
  void (*settle)(int exiting, int dies_of_oom);
};

const struct gpuguard_detail_calls* gpuguard_calls(void)
    __attribute__((weak, visibility("default")));

#if GPUGUARD_DETAIL_HAS_DLSYM
static inline void* gpuguard_detail_symbol(const char* name) {
  void* found = dlsym(GPUGUARD_DETAIL_NULL, name);
  if (!found) dlerror();
  return found;
}
#endif

static inline const struct gpuguard_detail_calls* gpuguard_detail_find(void) {
  const struct gpuguard_detail_calls* (*entry)(void) = gpuguard_calls;
#if GPUGUARD_DETAIL_HAS_DLSYM
  static char absent;
  static void* known;
  void* found = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (!found) {
    found = gpuguard_detail_symbol("gpuguard_calls");
    if (!found) found = &absent;
    __atomic_store_n(&known, found, __ATOMIC_RELAXED);
  }
  if (found != &absent) __builtin_memcpy(&entry, &found, sizeof entry);
#endif
  return entry ? entry() : GPUGUARD_DETAIL_NULL;
}

// 1 if the preload is in this process and switched on.
static inline int gpuguard_is_active(void) { return gpuguard_detail_find() ? 1 : 0; }

// Labels this thread's calls until gpuguard_end. Labels nest. The text is copied.
static inline gpuguard_scope gpuguard_begin_label(const char* text) {
  const struct gpuguard_detail_calls* calls = gpuguard_detail_find();
  return calls ? calls->begin_label(text) : 0;
}

// Labels this thread's calls until the next gpuguard_set_label, or the end of the label around it.
// Null sets none.
static inline void gpuguard_set_label(const char* text) {
  const struct gpuguard_detail_calls* calls = gpuguard_detail_find();
  if (calls) calls->set_label(text);
}

// These turn sync mode or markers on, for all threads, until gpuguard_end. `selector` is as in
// GPUGUARD_SYNC, and null chooses everything. One that is not valid gets a warning, and 0.
static inline gpuguard_scope gpuguard_begin_sync(const char* selector) {
  const struct gpuguard_detail_calls* calls = gpuguard_detail_find();
  return calls ? calls->begin_sync(selector) : 0;
}

static inline gpuguard_scope gpuguard_begin_markers(const char* selector) {
  const struct gpuguard_detail_calls* calls = gpuguard_detail_find();
  return calls ? calls->begin_markers(selector) : 0;
}

// From any thread, in any order. For 0, or one that has ended, it does nothing.
static inline void gpuguard_end(gpuguard_scope scope) {
  const struct gpuguard_detail_calls* calls = gpuguard_detail_find();
  if (calls) calls->end(scope);
}

// This process's findings so far, oldest first; null if there are none. It makes no GPU call, so a
// fault is among them only once a call has returned its error.
static inline gpuguard_finding* gpuguard_read_findings(void) {
  const struct gpuguard_detail_calls* calls = gpuguard_detail_find();
  return calls ? calls->read_findings() : GPUGUARD_DETAIL_NULL;
}

// Frees the whole list.
static inline void gpuguard_free_findings(gpuguard_finding* first) {
  const struct gpuguard_detail_calls* calls = gpuguard_detail_find();
  if (calls) calls->free_findings(first);
}

// Has `callback` called for each new finding, until gpuguard_end or the process's exit. It runs on
// a thread of its own and must not throw. The thread that met the finding waits up to 5 s for it,
// before the error is returned or GPUGUARD_EXIT_ON ends the process.
static inline gpuguard_scope gpuguard_on_finding(gpuguard_finding_callback callback, void* data) {
  const struct gpuguard_detail_calls* calls = gpuguard_detail_find();
  return calls && calls->version >= 2 ? calls->on_finding(callback, data, 0) : 0;
}

// Null while there is no log, as before the first GPU call. The text lasts as long as the process.
static inline const char* gpuguard_log_path(void) {
  const struct gpuguard_detail_calls* calls = gpuguard_detail_find();
  return calls ? calls->log_path() : GPUGUARD_DETAIL_NULL;
}

// NOLINTEND(modernize-*,readability-identifier-naming)

#ifdef __cplusplus
}  // extern "C"

#include <cxxabi.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <new>
#include <string>
#include <typeinfo>
#include <vector>

#pragma GCC visibility push(default)

namespace gpuguard {

// The layouts in this header are shared with the preload, and never change.
struct AllocationFailure {
  std::size_t bytes;  // 0 if unknown.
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
#if GPUGUARD_DETAIL_HAS_DLSYM
  static const auto entry =
      reinterpret_cast<const Preload* (*)()>(gpuguard_detail_symbol("gpuguard_preload"));
#else
  const auto entry = &gpuguard_preload;
#endif
  return entry != nullptr ? entry() : nullptr;
}

inline std::atomic<OomHandler>& IdleHandler() noexcept {
  static std::atomic<OomHandler> handler(nullptr);
  return handler;
}

class Scope {
 public:
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 protected:
  explicit Scope(gpuguard_scope scope) noexcept : scope_(scope) {}
  ~Scope() { gpuguard_end(scope_); }

 private:
  gpuguard_scope scope_;
};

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

// Each of these lasts as long as the object; see the C functions.
class Label : detail::Scope {
 public:
  explicit Label(const char* text) noexcept : Scope(gpuguard_begin_label(text)) {}
  explicit Label(const std::string& text) noexcept : Label(text.c_str()) {}
};

class Sync : detail::Scope {
 public:
  explicit Sync(const char* selector = nullptr) noexcept : Scope(gpuguard_begin_sync(selector)) {}
};

class Markers : detail::Scope {
 public:
  explicit Markers(const char* selector = nullptr) noexcept
      : Scope(gpuguard_begin_markers(selector)) {}
};

inline void set_label(const std::string& text) noexcept { gpuguard_set_label(text.c_str()); }

// As gpuguard_finding, with empty texts for null ones.
struct Finding {
  std::string kind;
  std::string error;
  std::string kernel;
  std::string site;
  std::string label;
  std::string text;
  bool certain;
};

inline std::vector<Finding> findings() {
  const std::unique_ptr<gpuguard_finding, void (*)(gpuguard_finding*)> list(
      gpuguard_read_findings(), gpuguard_free_findings);
  const auto text = [](const char* value) { return value != nullptr ? value : ""; };
  std::vector<Finding> all;
  for (const gpuguard_finding* one = list.get(); one != nullptr; one = one->next) {
    all.push_back({one->kind, text(one->error), text(one->kernel), text(one->site),
                   text(one->label), one->text, one->certain != 0});
  }
  return all;
}

}  // namespace gpuguard

#pragma GCC visibility pop

#endif  // __cplusplus

#endif  // GPUGUARD_GPUGUARD_H_
