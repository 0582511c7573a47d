#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "model/call.h"

namespace gpuguard::hooks {

// How many distinct functions one row can stand in for at once, among those fetched by name.
inline constexpr size_t kSlots = 4;

// One hooked function.
struct Row {
  Api api;
  std::array<const char*, 3> versions;  // Its symbol versions; "" for none.
  std::array<void*, kSlots> (*thunks)();
  void* (*relinked)();  // What gpuguard_relinked gives for it.

  // The function behind each thunk, marked if a vendor's runtime may be the one to call it.
  static constexpr uintptr_t kBeneath = uintptr_t{1} << 63;
  std::array<std::atomic<uintptr_t>, kSlots> slots{};
};

// One exported symbol: a row under one of its versions.
struct Export {
  // Callers from `begin` to `end` get `real`. Two copies of a runtime can be loaded at once.
  struct Binding {
    uintptr_t begin;
    uintptr_t end;
    void* real;
    uint64_t unloads;
    const Binding* next;
  };

  const Row* row;
  const char* version;
  std::atomic<const Binding*> bindings = nullptr;
};

struct Target {
  const Row* row;
  void* real;  // Null if no library defines it.
  bool beneath_runtime;
  uintptr_t caller;
  int (*get_last_error)() = nullptr;
  Export* symbol = nullptr;  // If set, a null `real` has yet to be looked for.
  void* thunk = nullptr;     // Of an allocation that was fetched by name.
};

std::span<Row* const> CudaRuntimeRows();
std::span<Row* const> CudaDriverRows();
std::span<Row* const> HipRows();

preload::Gpu& CudaGpu();
preload::Gpu& HipGpu();

}  // namespace gpuguard::hooks
