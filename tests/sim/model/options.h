#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gpuguard::sim {

inline constexpr int kMaxDevices = 16;

// Read once, from the SIMGPU_* variables that scripts/simulate --help lists.
struct Options {
  std::string fault;
  int fault_code = 0;  // 0 asks for an illegal address.
  std::string fault_kind;
  std::string fault_assert;
  uint64_t fault_size = 0;
  uint64_t fault_skip = 0;
  uint64_t memory = uint64_t{16} << 30;  // Of each device.
  bool instant = false;
  int devices = 2;
  std::string trace;
  std::string twin;
  std::string truth;
  uint64_t seed = 0;
  std::optional<uint64_t> pace;
  bool no_stream_writes = false;
  bool no_pinning = false;
  std::string hang;
  bool loading_waits = false;
  bool pageable = false;
  bool integrated = false;
  bool coherent = false;
  std::string requests;
  bool mps = false;
  int driver_version = 0;  // 0 for that of the headers.
};

const Options& GetOptions();

// Whether SIMGPU_FAULT_SIZE makes this run of work of this size fault.
bool FaultsBySize(uint64_t size);

}  // namespace gpuguard::sim
