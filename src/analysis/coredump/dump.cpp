#include "analysis/coredump/dump.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "analysis/coredump/cubin.h"
#include "analysis/coredump/salvage.h"
#include "base/descriptor.h"

namespace gpuguard::coredump {
namespace {

enum SectionType : uint32_t {
  kRelocatedModule = SHT_LOUSER + 7,
  kDevices = SHT_LOUSER + 9,
  kContexts = SHT_LOUSER + 10,
  kSms = SHT_LOUSER + 11,
  kGrids = SHT_LOUSER + 12,
  kBlocks = SHT_LOUSER + 13,
  kWarps = SHT_LOUSER + 14,
  kLanes = SHT_LOUSER + 15,
  kModules = SHT_LOUSER + 16,
  kMetadata = SHT_LOUSER + 22,
};

// The starts of the tables' rows.
struct DeviceRow {
  std::array<uint64_t, 3> names;
  uint32_t id;
};

struct ContextRow {
  std::array<uint32_t, 9> unused;
  uint32_t thread;
};

struct GridRow {
  uint64_t id;
  uint64_t context;
  uint64_t function;
  uint64_t entry;
  std::array<uint32_t, 10> unused;
  log::Index grid;
  log::Index block;
  uint32_t blocking;
  uint32_t thread;
};

struct BlockRow {
  uint64_t grid;
  log::Index index;
};

struct WarpRow {
  uint64_t error_pc;
  std::array<uint32_t, 4> unused;
  uint32_t has_error_pc;
};

struct LaneRow {
  uint64_t pc;
  std::array<uint32_t, 3> unused;
  log::Index index;
  uint32_t exception;
};

struct MetadataRow {
  std::array<uint32_t, 6> unused;
  uint32_t flags;
  uint32_t seconds;
};

constexpr uint32_t kDeviceIllegalAddress = 10;  // It may be laid on any warp that was running.
constexpr uint32_t kAssert = 12;
constexpr uint32_t kSkipAbort = 16;
constexpr uint64_t kInstructionBytes = 16;
// Each is many times what the largest GPUs give.
constexpr size_t kMostSections = size_t{1} << 18;
constexpr size_t kMostRows = 4096;
constexpr size_t kMostThreads = 256;

void SetLocation(Location location, log::Dump& dump) {
  dump.site = std::move(location.site);
  if (!location.is_kernel) return;
  dump.kernel = std::move(location.owner);
  dump.offset = location.offset;
}

class Reader {
 public:
  Reader(const ElfImage& file, log::Dump& dump);

  void Read();

 private:
  // A row of a table. A section names the row that it belongs to in sh_link and sh_info.
  using Place = std::pair<uint32_t, uint32_t>;
  struct Section {
    uint32_t index;
    Elf64_Shdr header;
  };

  template <class Row, class Visit>
  bool AnyRow(SectionType type, Place parent, Visit visit) const;
  void NoteThread(uint32_t thread);
  std::optional<Location> LocateOn(Place device, uint64_t pc) const;
  bool FindFaultingWarp(Place device);
  bool ReadWarp(Place device, const BlockRow& block, const WarpRow& warp, Place place);
  bool FindFaultingSm(Place device);
  void SetInstruction(Place device, uint64_t pc);

  const ElfImage& file_;
  log::Dump& dump_;
  std::map<std::pair<uint32_t, Place>, Section> sections_;  // By type and parent.
};

Reader::Reader(const ElfImage& file, log::Dump& dump) : file_(file), dump_(dump) {
  file.ForEachSection([&](uint32_t index, const Elf64_Shdr& section) {
    const uint32_t type = section.sh_type;
    const bool wanted =
        type == kRelocatedModule || type == kMetadata || (type >= kDevices && type <= kModules);
    if (wanted && section.sh_size != 0 && sections_.size() < kMostSections) {
      sections_.insert({{type, {section.sh_link, section.sh_info}}, {index, section}});
    }
  });
}

// Visits the rows of a table until `visit` returns true.
template <class Row, class Visit>
bool Reader::AnyRow(SectionType type, Place parent, Visit visit) const {
  const auto found = sections_.find({type, parent});
  if (found == sections_.end()) return false;
  const auto& [index, header] = found->second;
  const std::string table = file_.Read(header);
  const uint64_t step = header.sh_entsize != 0 ? header.sh_entsize : header.sh_size;
  const size_t most = type == kModules ? kMostSections : kMostRows;
  for (uint32_t row = 0; row < std::min(table.size() / step, most); ++row) {
    const std::string_view bytes = std::string_view(table).substr(row * step, step);
    if (visit(RecordAt<Row>(bytes), Place(index, row))) return true;
  }
  return false;
}

void Reader::NoteThread(uint32_t thread) {
  std::vector<uint32_t>& threads = dump_.threads;
  if (thread != 0 && threads.size() < kMostThreads && std::ranges::count(threads, thread) == 0) {
    threads.push_back(thread);
  }
}

std::optional<Location> Reader::LocateOn(Place device, uint64_t pc) const {
  std::optional<Location> location;
  AnyRow<ContextRow>(kContexts, device, [&](const ContextRow& /*row*/, Place context) {
    return AnyRow<uint64_t>(kModules, context, [&](uint64_t /*handle*/, Place module) {
      const auto image = sections_.find({kRelocatedModule, module});
      if (image != sections_.end()) location = Locate(pc, file_.Nested(image->second.header));
      return location.has_value();
    });
  });
  return location;
}

void Reader::SetInstruction(Place device, uint64_t pc) {
  if (auto location = LocateOn(device, pc)) SetLocation(std::move(*location), dump_);
}

// The warp runs on after an error, so only an assert's lanes are still where it happened.
bool Reader::ReadWarp(Place device, const BlockRow& block, const WarpRow& warp, Place place) {
  std::optional<uint64_t> pc;
  if (warp.has_error_pc != 0) pc = warp.error_pc;
  AnyRow<LaneRow>(kLanes, place, [&](const LaneRow& lane, Place /*place*/) {
    if (lane.exception == 0 || lane.exception == kDeviceIllegalAddress) return false;
    if (lane.exception == kAssert && !pc) pc = lane.pc - kInstructionBytes;
    dump_.exception = lane.exception;
    dump_.lanes.push_back(lane.index);
    return false;
  });
  if (dump_.lanes.empty()) return false;
  dump_.block = block.index;
  if (pc) SetInstruction(device, *pc);
  AnyRow<GridRow>(kGrids, device, [&](const GridRow& grid, Place /*place*/) {
    if (grid.id != block.grid) return false;
    dump_.shape = {grid.grid, grid.block};
    // The instruction is in a function that several kernels may share.
    const auto entry = dump_.kernel.empty() ? LocateOn(device, grid.entry) : std::nullopt;
    if (entry) dump_.kernel = entry->owner;
    return true;
  });
  return true;
}

bool Reader::FindFaultingWarp(Place device) {
  return AnyRow<SmRow>(kSms, device, [&](const SmRow& /*row*/, Place sm) {
    return AnyRow<BlockRow>(kBlocks, sm, [&](const BlockRow& block, Place of_block) {
      return AnyRow<WarpRow>(kWarps, of_block, [&](const WarpRow& warp, Place of_warp) {
        return ReadWarp(device, block, warp, of_warp);
      });
    });
  });
}

// The warp has ended. The blocks and grids in the dump are then later ones, and say nothing.
bool Reader::FindFaultingSm(Place device) {
  return AnyRow<SmRow>(kSms, device, [&](const SmRow& sm, Place /*place*/) {
    if (sm.exception == 0) return false;
    dump_.exception = sm.exception;
    if (sm.has_error_pc != 0 && sm.exception != kDeviceIllegalAddress) {
      SetInstruction(device, sm.error_pc);
    }
    return true;
  });
}

void Reader::Read() {
  AnyRow<MetadataRow>(kMetadata, {}, [&](const MetadataRow& row, Place /*place*/) {
    dump_.time_ns = row.seconds * uint64_t{1'000'000'000};
    dump_.aborts = (row.flags & kSkipAbort) == 0;
    return true;
  });
  bool has_device = false;
  AnyRow<DeviceRow>(kDevices, {}, [&](const DeviceRow& row, Place device) {
    has_device = true;
    const auto note_thread = [&](const auto& made, Place /*place*/) {
      NoteThread(made.thread);
      return false;
    };
    AnyRow<ContextRow>(kContexts, device, note_thread);
    AnyRow<GridRow>(kGrids, device, note_thread);
    if (!FindFaultingWarp(device) && !FindFaultingSm(device)) return false;
    if (row.id <= INT16_MAX) dump_.device = static_cast<int>(row.id);
    return true;
  });
  if (!has_device) dump_.damage.emplace_back("the dump's table of GPUs is missing");
}

}  // namespace

std::optional<log::Dump> ReadDump(Source source) {
  const ElfImage file(source, 0, source.size());
  if (!file.is_for_cuda() || file.header().e_type != ET_CORE) return std::nullopt;
  log::Dump dump;
  if (!file.is_whole()) {
    dump.damage.emplace_back("the dump was cut short, and its table of contents comes last");
    if (auto fault = Salvage(source)) {
      dump.exception = fault->exception;
      if (dump.exception != kDeviceIllegalAddress) SetLocation(std::move(fault->location), dump);
    }
    return dump;
  }
  Reader(file, dump).Read();
  if (source.exhausted()) dump.damage.emplace_back("the dump's tables are too large to be sound");
  return dump;
}

std::optional<log::Dump> ReadDumpFile(const std::string& path) {
  // Opening a pipe or a device could block, or do more.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  auto dump = ReadDump(Source(status.st_size, [&](uint64_t offset, std::span<char> buffer) {
    return pread(file.get(), buffer.data(), buffer.size(), static_cast<off_t>(offset)) ==
           std::ssize(buffer);
  }));
  if (dump) dump->path = path;
  return dump;
}

std::shared_ptr<const log::Dump> ArmedDumpAt(const std::string& path) {
  std::optional<log::Dump> dump = ReadDumpFile(path);
  if (!dump) return nullptr;
  // It was written only because there was one.
  if (dump->exception == 0) dump->exception = log::Dump::kUnknownException;
  return std::make_shared<log::Dump>(std::move(*dump));
}

}  // namespace gpuguard::coredump
