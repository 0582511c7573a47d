#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/diagnose/holdings.h"
#include "analysis/render/document.h"
#include "analysis/render/sites.h"
#include "log/usage.h"

namespace gpuguard::render {

std::string_view NameOf(log::Holding holding);
// The file's name, printable.
std::string LibraryName(const log::HeapView& heap, log::Ref library);

// A sentence on what PyTorch has reserved, and what has become of it.
std::string CacheText(const log::TensorCache& cache);

// One row stands for all stacks that differ only in frames that are not shown.
struct SiteRow {
  std::string site;
  log::Holding holding = log::Holding::kNone;
  log::Balance held;
  std::vector<uint64_t> floors;
  size_t stacks = 0;
  bool growing = false;
};

// What keeps growing comes first, and then what holds most. Tensors take their segments' place.
std::vector<SiteRow> RowsOf(const diagnose::PlaceHoldings& place, SiteNamer& namer);
// For a chart: by their peaks, and with the last of `limit` rows standing for all the rest.
std::vector<SiteRow> LargestRows(std::vector<SiteRow> rows, size_t limit);
// "GPU 0", "Pinned host memory"
std::string PlaceTitle(const log::Total& total);

// A table for each place, and then the leaks.
Document MemoryDocument(const log::Usage& usage, const log::Snapshot& log, SiteNamer& namer);

}  // namespace gpuguard::render
