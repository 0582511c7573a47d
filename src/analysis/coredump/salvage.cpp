#include "analysis/coredump/salvage.h"

#include <algorithm>
#include <vector>

namespace gpuguard::coredump {
namespace {

constexpr uint64_t kWindow = uint64_t{64} << 10;
constexpr uint64_t kMostSearched = uint64_t{64} << 20;  // Outside the modules.
constexpr size_t kMostModules = size_t{1} << 16;
constexpr size_t kLongestSmRow = 96;
constexpr size_t kMostSms = 1024;

// Its two tables end it.
uint64_t SizeOf(const Elf64_Ehdr& module) {
  return std::max(module.e_shoff + uint64_t{module.e_shnum} * module.e_shentsize,
                  module.e_phoff + uint64_t{module.e_phnum} * module.e_phentsize);
}

// The rows of a table of SMs are numbered from 0, and grow with the driver.
std::optional<SmRow> FaultingSm(std::string_view table) {
  for (size_t step = sizeof(SmRow); step <= kLongestSmRow; step += sizeof(uint64_t)) {
    if (RecordAt<uint64_t>(table, step) != 1) continue;
    for (size_t sm = 0; (sm + 1) * step <= table.size(); ++sm) {
      const auto row = RecordAt<SmRow>(table, sm * step);
      if (row.id != sm) break;
      if (row.exception != 0 && row.has_error_pc == 1) return row;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<SalvagedFault> Salvage(Source& source) {
  std::vector<ElfImage> modules;
  uint64_t offset = sizeof(Elf64_Ehdr);
  for (uint64_t searched = 0; offset < source.size() && searched < kMostSearched;) {
    const uint64_t left = source.size() - offset;
    if (const ElfImage next(source, offset, left); next.is_whole()) {
      if (modules.size() == kMostModules) break;
      modules.push_back(next);
      offset += std::clamp<uint64_t>(SizeOf(next.header()), 1, left);
      continue;
    }
    const std::string bytes =
        source.Get(offset, std::min(left, kWindow + kMostSms * kLongestSmRow));
    if (bytes.empty()) break;
    const size_t end = std::min({bytes.find(ELFMAG, 1), bytes.size(), size_t{kWindow}});
    for (size_t at = 0; at < end && !modules.empty() && !source.exhausted(); ++at) {
      if (RecordAt<uint64_t>(bytes, at) != 0) continue;
      const std::optional<SmRow> sm = FaultingSm(std::string_view(bytes).substr(at));
      if (!sm) continue;
      for (const ElfImage& module : modules) {
        if (auto location = Locate(sm->error_pc, module)) {
          return SalvagedFault{sm->exception, std::move(*location)};
        }
      }
    }
    offset += end;
    searched += end;
  }
  return std::nullopt;
}

}  // namespace gpuguard::coredump
