#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/frames.h"
#include "base/function_name.h"

namespace gpuguard::symbols {

struct SourceFrame {
  std::string function;  // Demangled and qualified; empty if unknown.
  std::string file;      // Empty without debug information.
  uint32_t line = 0;
  bool inlined = false;
};

enum class FileState { kSame, kChanged, kMissing };

// Names code addresses. An `offset` is a return address as an address in the ELF file. A file that
// is not the one that ran gives no names at all. Not thread-safe.
class Symbolizer {
 public:
  Symbolizer();
  // Looks for separate debug files under `debug_root` in place of /usr/lib/debug.
  explicit Symbolizer(std::string debug_root);
  ~Symbolizer();

  FileState StateOf(const Module& module);
  // From the symbol table alone: never loads libdw or debug information.
  std::string FunctionAt(const Module& module, uint64_t offset);
  // Inlined frames first, then the function that holds them. Never empty.
  std::vector<SourceFrame> FramesAt(const Module& module, uint64_t offset);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gpuguard::symbols
