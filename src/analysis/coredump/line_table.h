#pragma once

#include <string_view>
#include <vector>

#include "log/dump.h"

namespace gpuguard::coredump {

// The source line of `pc` by a cubin's .debug_line and .debug_str, and then those that it was
// inlined at. The last has no function. Empty if the table does not say.
//
// ptxas records inlining in an opcode of its own, which libdw misreads in all functions but the
// first.
std::vector<log::KernelFrame> LinesAt(uint64_t pc, std::string_view table,
                                      std::string_view strings);

}  // namespace gpuguard::coredump
