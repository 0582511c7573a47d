#include "analysis/symbols/debug_info.h"

#include <dwarf.h>

#include "analysis/symbols/debug_files.h"
#include "analysis/symbols/dwarf_names.h"
#include "analysis/symbols/paths.h"

namespace gpuguard::symbols {
namespace {

// Bounds the recursion in a damaged file.
constexpr int kMaxDepth = 256;

}  // namespace

DebugInfo::DebugInfo(const Libdw& dw, const std::string& path, const std::string& debug_root)
    : dw_(dw), shared_(nullptr, dw.dwarf_end), dwarf_(nullptr, dw.dwarf_end) {
  const ElfFile file(path);
  // Left to find the shared file itself, libdw would keep it open, and would block on a FIFO.
  if (const Elf64_Shdr* link = file.Section(".gnu_debugaltlink")) {
    const auto shared_path = FindSharedDebugFile(file.Read(*link), path, debug_root);
    if (shared_path) shared_ = Map(ElfFile(*shared_path), *shared_path);
    if (!shared_) return;
  }
  dwarf_ = Map(file, path);
  if (!dwarf_) return;
  if (shared_) dw_.dwarf_setalt(dwarf_.get(), shared_.get());

  // libdw's own look-up needs .debug_aranges, which clang and hipcc leave out.
  Dwarf_Die entry;
  for (Dwarf_CU* unit = nullptr;
       dw_.dwarf_get_units(dwarf_.get(), unit, &unit, nullptr, nullptr, &entry, nullptr) == 0;) {
    if (entry.addr != nullptr) AddRanges(entry, units_);
  }
  units_.Finish();
}

DebugInfo::Handle DebugInfo::Map(const ElfFile& file, const std::string& path) {
  Handle dwarf(file.valid() ? dw_.dwarf_begin(file.descriptor(), DWARF_C_READ) : nullptr,
               dw_.dwarf_end);
  if (dwarf) {
    dw_.elf_cntl(dw_.dwarf_getelf(dwarf.get()), ELF_C_FDDONE);
    mapped_files_.emplace_back(path, file.stamp());
  }
  return dwarf;
}

void DebugInfo::AddRanges(Dwarf_Die entry, RangeIndex<Dwarf_Die>& index) const {
  Dwarf_Addr base = 0, begin = 0, end = 0;
  for (ptrdiff_t next = 0; (next = dw_.dwarf_ranges(&entry, next, &base, &begin, &end)) > 0;) {
    // Linkers leave the code that they discard at address 0 or 1, from where it can overlap others.
    if (begin > 1) index.Add(begin, end, entry);
  }
}

// Functions are found inside other functions too: GCC puts lambdas and local classes there.
void DebugInfo::AddFunctions(Dwarf_Die scope, int depth, RangeIndex<Dwarf_Die>& index) const {
  Dwarf_Die entry;
  if (depth == kMaxDepth || dw_.dwarf_child(&scope, &entry) != 0) return;
  do {
    const int tag = dw_.dwarf_tag(&entry);
    if (tag == DW_TAG_subprogram) AddRanges(entry, index);
    if (tag != DW_TAG_inlined_subroutine) AddFunctions(entry, depth + 1, index);
  } while (dw_.dwarf_siblingof(&entry, &entry) == 0);
}

bool DebugInfo::AddInlinedCalls(Dwarf_Die scope, uint64_t address, int depth,
                                std::vector<Dwarf_Die>& calls) const {
  Dwarf_Die entry;
  if (depth == kMaxDepth || dw_.dwarf_child(&scope, &entry) != 0) return false;
  do {
    const int tag = dw_.dwarf_tag(&entry);
    if (tag == DW_TAG_inlined_subroutine && dw_.dwarf_haspc(&entry, address) == 1) {
      calls.push_back(entry);
      AddInlinedCalls(entry, address, depth + 1, calls);
      return true;
    }
    // A block need not state its addresses.
    if (tag == DW_TAG_lexical_block && AddInlinedCalls(entry, address, depth + 1, calls)) {
      return true;
    }
  } while (dw_.dwarf_siblingof(&entry, &entry) == 0);
  return false;
}

// The function that holds `address`, then each call that was inlined on the way to it.
std::vector<Dwarf_Die> DebugInfo::CallsAt(Dwarf_Die unit, uint64_t address) {
  const auto [known, fresh] = functions_of_unit_.try_emplace(unit.addr);
  RangeIndex<Dwarf_Die>& functions = known->second;
  if (fresh) {
    AddFunctions(unit, 0, functions);
    functions.Finish();
  }
  const Dwarf_Die* function = functions.Find(address);
  if (function == nullptr) return {};
  std::vector<Dwarf_Die> calls = {*function};
  AddInlinedCalls(*function, address, 0, calls);
  return calls;
}

std::string DebugInfo::SourcePath(Dwarf_Die unit, const char* name) const {
  if (name == nullptr) return {};
  Dwarf_Attribute attribute;
  const char* folder = dw_.dwarf_formstring(dw_.dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
  // A relative folder (-ffile-prefix-map) leads nowhere, and libdw may have prepended it already.
  return JoinPath(folder != nullptr && folder[0] == '/' ? folder : "", name);
}

SourceFrame DebugInfo::PlaceOfInstruction(Dwarf_Die unit, uint64_t address) const {
  SourceFrame frame;
  int line = 0;
  Dwarf_Line* row = dw_.dwarf_getsrc_die(&unit, address);
  if (row != nullptr && dw_.dwarf_lineno(row, &line) == 0) {
    frame.file = SourcePath(unit, dw_.dwarf_linesrc(row, nullptr, nullptr));
    frame.line = line;
  }
  return frame;
}

SourceFrame DebugInfo::PlaceOfCall(Dwarf_Die unit, Dwarf_Die call) const {
  const auto number = [&](unsigned name, Dwarf_Word& value) {
    Dwarf_Attribute attribute;
    return dw_.dwarf_formudata(dw_.dwarf_attr(&call, name, &attribute), &value) == 0;
  };
  SourceFrame frame;
  Dwarf_Word file = 0, line = 0;
  Dwarf_Files* files = nullptr;
  if (number(DW_AT_call_file, file) && number(DW_AT_call_line, line) &&
      dw_.dwarf_getsrcfiles(&unit, &files, nullptr) == 0) {
    frame.file = SourcePath(unit, dw_.dwarf_filesrc(files, file, nullptr, nullptr));
    frame.line = line;
  }
  return frame;
}

std::vector<SourceFrame> DebugInfo::FramesAt(uint64_t address, const std::string& symbol) {
  // Touching the mapping of a file that has shrunk raises SIGBUS.
  for (const auto& [path, stamp] : mapped_files_) {
    if (StampOf(path) != stamp) return {};
  }
  const Dwarf_Die* unit = units_.Find(address);
  if (unit == nullptr) return {};

  std::vector<SourceFrame> frames = {PlaceOfInstruction(*unit, address)};
  std::vector<Dwarf_Die> calls = CallsAt(*unit, address);
  for (; calls.size() > 1; calls.pop_back()) {
    SourceFrame& frame = frames.back();
    frame.inlined = true;
    frame.function = LinkageName(dw_, calls.back());
    if (frame.function.empty()) frame.function = ScopedName(dw_, calls.back());
    frames.push_back(PlaceOfCall(*unit, calls.back()));
  }
  std::string& function = frames.back().function;
  if (!calls.empty()) function = LinkageName(dw_, calls[0]);
  if (function.empty()) function = symbol;
  if (!calls.empty() && (function.empty() || function.starts_with("_Z"))) {
    if (std::string scoped = ScopedName(dw_, calls[0]); !scoped.empty()) function = scoped;
  }
  return frames;
}

}  // namespace gpuguard::symbols
