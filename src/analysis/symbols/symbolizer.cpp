#include "analysis/symbols/symbolizer.h"

#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "analysis/symbols/debug_files.h"
#include "analysis/symbols/debug_info.h"
#include "base/elf_file.h"
#include "base/symbol_table.h"

namespace gpuguard::symbols {
namespace {

// Function names from one file, which is opened only for the moment of each new question.
class FunctionNames {
 public:
  FunctionNames(std::string path, const FileStamp& stamp) : path_(std::move(path)), stamp_(stamp) {}

  std::string At(uint64_t address) {
    if (const auto known = names_.find(address); known != names_.end()) return known->second;
    const ElfFile file(path_);
    if (!file.valid() || file.stamp() != stamp_) return {};
    if (!table_) table_.emplace(file);
    return names_[address] = Demangle(table_->NameAt(file, address));
  }

 private:
  std::string path_;
  FileStamp stamp_;
  std::optional<SymbolTable> table_;
  std::map<uint64_t, std::string> names_;
};

// What has been learnt about a module's file, for as long as the file keeps its stamp.
struct KnownFile {
  std::optional<FileStamp> stamp;
  FileState state = FileState::kMissing;
  std::unique_ptr<FunctionNames> names;  // Set if, and only if, the state is kSame.
  bool debug_file_sought = false;
  std::unique_ptr<FunctionNames> debug_file_names;
  std::unique_ptr<DebugInfo> debug_info;
};

FileState Compare(const Module& module, const ElfFile& file) {
  if (file.unreadable()) return FileState::kMissing;
  if (!file.valid() || file.BuildId() != module.build_id) return FileState::kChanged;
  const bool same = !module.build_id.empty() || (file.stamp().size == module.file_size &&
                                                 file.stamp().modified_ns == module.modified_ns);
  return same ? FileState::kSame : FileState::kChanged;
}

// A return address can be the first byte of the next line, or of the next function.
uint64_t InsideCall(uint64_t return_address) { return return_address - 1; }

}  // namespace

struct Symbolizer::State {
  KnownFile& Check(const Module& module) {
    KnownFile& known = files[{module.path, module.build_id, module.file_size, module.modified_ns}];
    const std::optional<FileStamp> stamp = StampOf(module.path);
    if (stamp == known.stamp && known.state != FileState::kMissing) return known;
    known = KnownFile();
    if (!stamp) return known;
    const ElfFile file(module.path);
    known.stamp = stamp;
    known.state = Compare(module, file);
    if (known.state == FileState::kSame) {
      known.names = std::make_unique<FunctionNames>(module.path, file.stamp());
    }
    return known;
  }

  void SeekDebugFile(const Module& module, KnownFile& known) const {
    if (std::exchange(known.debug_file_sought, true)) return;
    const ElfFile file(module.path);
    if (file.stamp() != known.stamp) return;
    const std::optional<std::string> path = FindDebugFile(file, module.path, debug_root);
    if (!path) return;
    if (const auto stamp = StampOf(*path); stamp && *path != module.path) {
      known.debug_file_names = std::make_unique<FunctionNames>(*path, *stamp);
    }
    if (const Libdw* dw = LoadLibdw()) {
      known.debug_info = std::make_unique<DebugInfo>(*dw, *path, debug_root);
    }
  }

  std::string debug_root;
  std::map<std::tuple<std::string, std::string, uint64_t, uint64_t>, KnownFile> files;
};

Symbolizer::Symbolizer() : Symbolizer("/usr/lib/debug") {}

Symbolizer::Symbolizer(std::string debug_root) : state_(std::make_unique<State>()) {
  state_->debug_root = std::move(debug_root);
}

Symbolizer::~Symbolizer() = default;

FileState Symbolizer::StateOf(const Module& module) { return state_->Check(module).state; }

std::string Symbolizer::FunctionAt(const Module& module, uint64_t offset) {
  const KnownFile& known = state_->Check(module);
  return known.names ? known.names->At(InsideCall(offset)) : std::string();
}

std::vector<SourceFrame> Symbolizer::FramesAt(const Module& module, uint64_t offset) {
  KnownFile& known = state_->Check(module);
  SourceFrame bare;
  if (!known.names) return {bare};
  state_->SeekDebugFile(module, known);
  const uint64_t address = InsideCall(offset);
  bare.function = known.names->At(address);
  if (bare.function.empty() && known.debug_file_names) {
    bare.function = known.debug_file_names->At(address);
  }
  if (known.debug_info) {
    std::vector<SourceFrame> frames = known.debug_info->FramesAt(address, bare.function);
    if (!frames.empty()) return frames;
  }
  return {bare};
}

}  // namespace gpuguard::symbols
