// What every entry point of the driver has in common. All of the driver's state is guarded by one
// lock, which a call holds except while it blocks.
#pragma once

#include <cuda.h>

#include <memory>
#include <type_traits>
#include <unordered_map>

#include "tests/sim/model/diagnostics.h"

namespace gpuguard::sim {

// Files that hold calls with a `_ptsz` or `_ptds` form are compiled twice, and cuda.h renames them.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define SIM_STREAM(handle) ((handle) != nullptr ? (handle) : CU_STREAM_PER_THREAD)
#else
#define SIM_STREAM(handle) ((handle) != nullptr ? (handle) : CU_STREAM_LEGACY)
#endif

// Ends the current call with `code`.
[[noreturn]] void Refuse(CUresult code);

inline void Require(bool condition, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) Refuse(code);
}

template <class T>
T& Out(T* pointer) {
  Require(pointer != nullptr);
  return *pointer;
}

template <class T, class Value>
void OutIfWanted(T* pointer, Value value) {
  if (pointer != nullptr) *pointer = value;
}

enum class Needs { kDriver, kHealthyContext };

CUresult Enter(const char* name, Needs needs, CUresult (*run)(const void*), const void* body);

// `body` returns nothing, or a CUresult.
template <class Body>
CUresult Call(const char* name, const Body& body, Needs needs = Needs::kHealthyContext) {
  const auto run = [](const void* erased) {
    const Body& typed = *static_cast<const Body*>(erased);
    if constexpr (std::is_void_v<decltype(typed())>) {
      typed();
      return CUDA_SUCCESS;
    } else {
      return typed();
    }
  };
  return Enter(name, needs, run, &body);
}

// For calls that still work after a fault.
template <class Body>
CUresult Query(const char* name, const Body& body) {
  return Call(name, body, Needs::kDriver);
}

class Unlocked {
 public:
  Unlocked();
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
};

// While it exists, this thread runs a host function, which must not call CUDA.
class InHostFunction {
 public:
  InHostFunction();
  ~InHostFunction();
};

// Unlike a thread's id, never reused.
uint64_t ThisThread();
uint64_t NextId();

// The live objects of one type. A handle is the address of its object.
template <class T>
class Handles {
 public:
  template <class... Arguments>
  static T* Create(Arguments&&... arguments) {
    auto object = std::make_unique<T>(std::forward<Arguments>(arguments)...);
    T* handle = object.get();
    Live().emplace(handle, std::move(object));
    return handle;
  }

  static bool Exists(const void* handle) { return Live().contains(handle); }

  static T& Get(const void* handle) {
    Require(handle != nullptr, CUDA_ERROR_INVALID_HANDLE);
    const auto found = Live().find(handle);
    if (found == Live().end()) Fail("use of a destroyed or invalid %s, %p", T::kNoun, handle);
    return *found->second;
  }

  static void Destroy(const void* handle) { Live().extract(&Get(handle)); }

 private:
  static auto& Live() {
    static auto& live = *new std::unordered_map<const void*, std::unique_ptr<T>>;
    return live;
  }
};

}  // namespace gpuguard::sim
