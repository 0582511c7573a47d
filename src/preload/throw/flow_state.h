#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "preload/throw/effects.h"
#include "preload/throw/pointer_flow.h"

// What the walk of pointer_flow.h knows of registers and memory on one path.
namespace gpuguard::unwind {

inline constexpr size_t kMostStackBytes = 8192;

struct Value {
  enum Kind : uint8_t {
    kUnknown,
    kKnown,
    kConstant,
    kInArray,  // An address at an unknown distance above `number`.
    kLoaded,   // From an address that is not known.
    kMaybeFailedPointer,
    kFailedPointer,
  };

  bool has_number() const { return kind == kKnown || kind == kConstant; }
  bool has_base() const { return has_number() || kind == kInArray; }
  Value LowerHalf() const { return kind == kConstant ? Value{kind, number & UINT32_MAX} : Value{}; }

  Kind kind = kUnknown;
  uintptr_t number = 0;
};

using Registers = std::array<Value, kRegisters>;

inline uint64_t Mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

struct FlowState {
  // Equal for states that differ only in values other than the failed pointer.
  uint64_t Hash() const;
  Value Load(Value address, const Snapshot& failure) const;
  // Returns where a computed call or jump leads, or 0.
  uintptr_t Apply(const Effects& effects, const Snapshot& failure);
  // What a loop has changed since its round `before` may take any later value too.
  void Widen(const FlowState& before);

  Registers registers;
  std::map<uintptr_t, Value> stored;
  bool checked = false;         // What may be the pointer has been tested.
  bool surely_checked = false;  // The pointer itself has.
  bool in_doubt = false;        // A value from an address that is not known has.
  bool escaped = false;         // The pointer has been copied to such an address.
};

}  // namespace gpuguard::unwind
