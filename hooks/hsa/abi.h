#pragma once

#include <cstdint>

#include "model/call.h"

// Stand-ins for the few types and constants of the HSA runtime that we use. Agents and signals
// are one word each.
namespace gpuguard::hooks::hsa {

inline constexpr int kSuccess = 0;
inline constexpr int kBreak = 1;
inline constexpr int kBeyondAperture = 41;
inline constexpr int kIllegalInstruction = 42;
inline constexpr int kMemoryFault = 43;
inline constexpr int kError = 0x1000;
inline constexpr int kException = 0x1016;

inline constexpr int kAgentPciAddress = 0xA006;
inline constexpr int kAgentPciDomain = 0xA00F;

inline constexpr int kMemoryFaultEvent = 0;
inline constexpr int kHardwareEvent = 1;

inline constexpr uint32_t kReasonReadOnly = 1U << 1;
inline constexpr uint32_t kReasonDramEcc = 1U << 4;
inline constexpr uint32_t kReasonImprecise = 1U << 5;
inline constexpr uint32_t kReasonSramEcc = 1U << 6;
inline constexpr uint32_t kReasonHang = 1U << 31;
inline constexpr uint32_t kResetForEcc = 1U << 1;

struct Event {
  int type;
  Address agent;
  union {
    struct {
      uint64_t address;
      uint32_t reasons;
    } memory;
    struct {
      uint32_t type;
      uint32_t cause;
    } reset;
  };
};

// The start of a queue.
struct Queue {
  uint32_t type;
  uint32_t features;
  Address ring;
  Address doorbell;
  uint32_t size;
};

using EventHandler = int (*)(const Event* event, void* data);
using QueueHandler = void (*)(int status, Address queue, void* data);

}  // namespace gpuguard::hooks::hsa
