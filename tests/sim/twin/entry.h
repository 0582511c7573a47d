// Makes a twin's table row from a kernel's type.
#pragma once

#include <utility>

#include "tests/sim/twin/abi.h"

namespace gpuguard::sim {

template <auto kKernel>
struct Adapter;

template <class... Parameters, void (*kKernel)(Parameters...)>
struct Adapter<kKernel> {
  static constexpr TwinParameter kParameters[] = {{sizeof(Parameters), alignof(Parameters)}..., {}};

  // Not instrumented: the arguments lie in the simulator's own memory.
  template <size_t... kIndex>
  __attribute__((no_sanitize("kernel-address", "alignment"))) static void Spread(
      const void* const* arguments, std::index_sequence<kIndex...>) {
    kKernel(*static_cast<const Parameters*>(arguments[kIndex])...);
  }

  static void Invoke(const void* const* arguments) {
    Spread(arguments, std::index_sequence_for<Parameters...>());
  }

  static constexpr TwinEntry Entry(const char* name) { return {name, kParameters, Invoke}; }
};

extern const TwinEntry kTwinEntries[];

}  // namespace gpuguard::sim
