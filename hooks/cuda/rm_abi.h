#pragma once

#include <array>
#include <cstdint>

// Requests to NVIDIA's kernel driver, its "resource manager", as nvos.h and ctrl83dedebug.h in
// open-gpu-kernel-modules declare them.
namespace gpuguard::hooks::rm {

struct Control {
  uint32_t client;
  uint32_t object;
  uint32_t command;
  uint32_t flags;
  void* parameters;
  uint32_t size;
  uint32_t status;
};

// _IOWR('F', NV_ESC_RM_CONTROL, Control)
inline constexpr uint32_t kControlRequest = 0xc020462a;

struct SmErrorState {
  uint32_t global_error;
  uint32_t warp_error;  // 0 in an SM that has only been stopped.
  uint32_t pc_low;
  uint32_t global_mask;
  uint32_t warp_mask;
  uint64_t address;
  uint64_t pc;
  uint32_t cluster_error;
  uint32_t cluster_mask;
};

struct SmErrorStates {
  static constexpr uint32_t kCommand = 0x83de030c;

  uint32_t channel;
  uint32_t count;
  std::array<SmErrorState, 100> states;
  uint32_t old_mmu_fault;
  uint8_t has_mmu_fault;
  uint32_t mmu_fault;
  uint32_t first_sm;
};

// Reading these does not clear them.
struct MmuFaults {
  static constexpr uint32_t kCommand = 0x83de0328;

  struct Fault {
    uint64_t page;
    uint32_t type;
    uint32_t access;
  };

  std::array<Fault, 4> faults;
  uint32_t count;
};

// Of Fault::access. The weak atomic's number is new with Volta.
enum Access : uint32_t { kRead = 0, kWrite = 1, kAtomic = 2, kWeakAtomic = 4 };

static_assert(sizeof(Control) == 32 && sizeof(SmErrorStates) == 4824 && sizeof(MmuFaults) == 72);

}  // namespace gpuguard::hooks::rm
