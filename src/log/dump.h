#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuguard::log {

// Where GPUGUARD_COREDUMP has the dump of a log's process written.
inline std::string DumpPathOf(std::string_view log) {
  return std::string(log.substr(0, log.rfind('.'))) + ".cudacore";
}

using Index = std::array<uint32_t, 3>;

struct KernelFrame {
  std::string function;  // Mangled.
  std::string file;      // Empty if the code has no line table.
  uint32_t line = 0;
};

// What NVIDIA's core dump says of a fault. It is read from the dump's own file, beside a log.
struct Dump {
  struct Shape {
    Index grid;
    Index block;
  };

  static constexpr uint32_t kUnknownException = UINT32_MAX;

  std::string path;
  bool aborts = true;             // The driver ends the process once it is written.
  uint64_t time_ns = 0;           // To the second; 0 if unknown.
  std::vector<uint32_t> threads;  // Of the host: those that made a context, or launched.

  uint32_t exception = 0;  // A CUDBGException_t; 0 if there was none.
  int device = -1;
  std::string kernel;              // Mangled; empty if unknown.
  std::optional<uint64_t> offset;  // Of the instruction, if it is in the kernel's own code.
  std::vector<KernelFrame> site;   // The innermost first, and then where each was inlined.

  // These are known only if the faulting warp had not yet ended.
  std::optional<Shape> shape;
  std::optional<Index> block;
  std::vector<Index> lanes;  // The threads that the exception is laid on: mostly a whole warp.

  std::vector<std::string> damage;  // Sentences.
};

}  // namespace gpuguard::log
