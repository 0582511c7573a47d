#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "analysis/symbols/private_libdw.h"
#include "analysis/symbols/symbolizer.h"
#include "base/elf_file.h"
#include "base/range_index.h"

namespace gpuguard::symbols {

// The DWARF of one file. It is mapped, and holds no descriptor.
class DebugInfo {
 public:
  DebugInfo(const Libdw& dw, const std::string& path, const std::string& debug_root);

  // As Symbolizer::FramesAt, but empty for an address that is not covered. `symbol` is what the
  // symbol table calls the function.
  std::vector<SourceFrame> FramesAt(uint64_t address, const std::string& symbol);

 private:
  using Handle = std::unique_ptr<Dwarf, int (*)(Dwarf*)>;

  Handle Map(const ElfFile& file, const std::string& path);
  void AddRanges(Dwarf_Die entry, RangeIndex<Dwarf_Die>& index) const;
  void AddFunctions(Dwarf_Die scope, int depth, RangeIndex<Dwarf_Die>& index) const;
  std::vector<Dwarf_Die> CallsAt(Dwarf_Die unit, uint64_t address);
  bool AddInlinedCalls(Dwarf_Die scope, uint64_t address, int depth,
                       std::vector<Dwarf_Die>& calls) const;
  std::string SourcePath(Dwarf_Die unit, const char* name) const;
  SourceFrame PlaceOfInstruction(Dwarf_Die unit, uint64_t address) const;
  SourceFrame PlaceOfCall(Dwarf_Die unit, Dwarf_Die call) const;

  const Libdw& dw_;
  std::vector<std::pair<std::string, FileStamp>> mapped_files_;
  Handle shared_;  // Must outlive dwarf_.
  Handle dwarf_;
  RangeIndex<Dwarf_Die> units_;
  std::map<const void*, RangeIndex<Dwarf_Die>> functions_of_unit_;
};

}  // namespace gpuguard::symbols
