#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "model/call.h"

namespace gpuguard::hooks {

// How many distinct functions one row can stand in for at once, among those fetched by name.
inline constexpr size_t kSlots = 4;

// The function behind each of a row's thunks, marked if a vendor's runtime may be its caller.
using Slots = std::array<std::atomic<uintptr_t>, kSlots>;
inline constexpr uintptr_t kBeneath = uintptr_t{1} << 63;

// One hooked function.
struct Row {
  struct Entries {
    std::array<const char*, 3> versions;  // Its symbol versions; "" for none.
    std::array<void*, kSlots> thunks;
    void* relinked;  // What gpuguard_relinked gives for it.
    Slots& slots;
  };

  const Api& api;
  Entries (*entries)();  // As data, these would be most of what loading us costs.
};

// Callers from `begin` to `end` get `real`. Two copies of a runtime can be loaded at once.
struct Binding {
  uintptr_t begin;
  uintptr_t end;
  void* real;
  uint64_t unloads;
  const Binding* next;
};
using Bindings = std::atomic<const Binding*>;

// One exported symbol: a function under one of its versions.
struct Export {
  const char* name;
  const char* version;
  Bindings* bindings;
};

struct Target {
  const Api* api;
  void* real;  // Null if no library defines it.
  bool beneath_runtime;
  uintptr_t caller;
  int (*get_last_error)() = nullptr;
  Bindings* bindings = nullptr;  // If set, a null `real` has yet to be looked for, in `version`.
  const char* version = nullptr;
  void* thunk = nullptr;  // Of an allocation that was fetched by name.
};

std::span<const Row> CudaRuntimeRows();
std::span<const Row> CudaDriverRows();
std::span<const Row> HipRows();

preload::Gpu& CudaGpu();
preload::Gpu& HipGpu();

}  // namespace gpuguard::hooks
