#pragma once

#include <optional>

#include "analysis/coredump/cubin.h"

namespace gpuguard::coredump {

// The start of a row in a dump's table of SMs.
struct SmRow {
  uint64_t id;
  uint32_t exception;  // From driver 555 on.
  uint32_t has_error_pc;
  uint64_t error_pc;
};

struct SalvagedFault {
  uint32_t exception;
  Location location;
};

// For a dump that has lost its table of sections, which comes last. The modules and the table of
// SMs come early, and can be told by their content. An SM counts only if the instruction that it
// reports lies in the code of one of those modules.
std::optional<SalvagedFault> Salvage(Source& source);

}  // namespace gpuguard::coredump
