#include "analysis/render/memory_text.h"

#include <algorithm>
#include <array>
#include <map>

#include "analysis/render/finding_writer.h"
#include "base/text.h"
#include "model/libraries.h"

namespace gpuguard::render {
namespace {

using diagnose::PlaceHoldings;

constexpr size_t kMostRows = 20;
constexpr size_t kChartWidth = 16;

std::string Right(const std::string& text, size_t width) {
  return std::string(width - std::min(width, text.size()), ' ') + text;
}

// Native code tends to allocate through one wrapper, so its caller is shown too.
std::string SiteText(const log::Account& account, SiteNamer& namer) {
  std::vector<std::string> lines;
  for (const SiteLine& line :
       namer.Lines(account.site, account.flags, log::kNone,
                   FramesToShow(account.site.python >= log::kFirstRef ? 1 : 2))) {
    lines.push_back(line.Text());
  }
  return Join(lines, " < ");
}

void Merge(SiteRow& row, const log::Balance& held, std::span<const uint64_t> floors, bool growing) {
  row.held.bytes += held.bytes;
  row.held.blocks += held.blocks;
  row.held.peak = std::max({row.held.peak, held.peak, row.held.bytes});
  for (size_t i = 0; i < floors.size(); ++i) {
    row.held.peak = std::max(row.held.peak, row.floors[i] += floors[i]);
  }
  ++row.stacks;
  row.growing = row.growing || growing;
}

std::string Chart(const SiteRow& row) {
  constexpr std::array<std::string_view, 8> kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::vector<uint64_t> values = row.floors;
  values.push_back(row.held.bytes);
  std::string chart;
  for (size_t i = 0; i < kChartWidth; ++i) {
    const uint64_t value = values[i * (values.size() - 1) / (kChartWidth - 1)];
    chart += value == 0 || value > row.held.peak
                 ? "_"
                 : kBars[(__uint128_t{value} * kBars.size() - 1) / row.held.peak];
  }
  return chart;
}

std::string Figures(const log::Balance& held, bool peak_is_exact = true) {
  return Cat(Right(HumanBytes(held.bytes), 12), Right(Cat(held.blocks), 9),
             Right(Cat(peak_is_exact ? "" : ">=", HumanBytes(held.peak)), 13), "  ");
}

void AddPlace(Document& document, const PlaceHoldings& place, const log::Snapshot& log,
              SiteNamer& namer) {
  const log::Total& total = place.total;
  const uint64_t peak_after = total.peak_ns - std::min(total.peak_ns, log.header.start_ns);
  document.Plain(PlaceTitle(total), ": ", HumanBytes(total.held.bytes), " in ",
                 Count(total.held.blocks, "block"), "; peak ", HumanBytes(total.held.peak),
                 total.held.peak != 0 ? Cat(", ", HumanDuration(peak_after), " into the run") : "");
  const std::string heads = Cat(Right("Held", 12), Right("Blocks", 9), Right("Peak", 13), "  ");

  if (!place.libraries.empty()) document.Plain(heads, "Library");
  for (const log::Total& library : place.libraries) {
    const auto* cache = diagnose::CacheOf(library.library, log);
    const bool opaque = cache != nullptr && total.place == log::Place::kGpu &&
                        !(place.tensors && IsPyTorchAllocator(log.heap.Text(library.library)));
    document.Plain(
        Figures(library.held), LibraryName(log.heap, library.library),
        opaque ? Cat(" (", cache->name, "'s cache; look inside with ", cache->look_inside, ')')
               : "");
  }
  if (const auto& tensors = place.tensors) {
    document.Item(CacheText(tensors->cache), " Its tensors peaked at ",
                  HumanBytes(tensors->held.peak), '.');
  }

  const std::vector<SiteRow> rows = RowsOf(place, namer);
  if (!rows.empty())
    document.Plain(heads, Padded("Over the run", kChartWidth + 2), Padded("Kind", 14), "Site");
  for (const SiteRow& row : std::span(rows).first(std::min(rows.size(), kMostRows))) {
    document.Plain(Figures(row.held, row.stacks == 1), Chart(row), "  ",
                   Padded(NameOf(row.holding), 14), row.site,
                   row.growing ? "  (keeps growing)" : "");
  }
  if (rows.size() > kMostRows) {
    document.Item("and ", Count(rows.size() - kMostRows, "smaller site"), "; --json has all");
  }
}

}  // namespace

std::string_view NameOf(log::Holding holding) {
  constexpr std::array<std::string_view, 12> kNames = {
      "unknown",  "device", "pool",  "managed",       "pinned",       "array",
      "physical", "ipc",    "graph", "graph-scratch", "ipc-reopened", "tensor"};
  const auto index = static_cast<size_t>(holding);
  return kNames[index < kNames.size() ? index : 0];
}

std::string LibraryName(const log::HeapView& heap, log::Ref library) {
  const std::string path = heap.Text(library);
  return path.empty() ? "unknown code" : Printable(BaseName(path));
}

std::string CacheText(const log::TensorCache& cache) {
  const std::string used = Cat("PyTorch's ", HumanBytes(cache.reserved), ": ",
                               HumanBytes(cache.allocated), " in ", Count(cache.tensors, "tensor"));
  if (cache.fragmented > cache.unused()) {
    return Cat(used, ", and ", HumanBytes(cache.unused()), " cached or lost to fragmentation.");
  }
  return Cat(used, ", ", HumanBytes(cache.unused() - cache.fragmented), " cached, ",
             HumanBytes(cache.fragmented), " lost to fragmentation.");
}

std::vector<SiteRow> RowsOf(const PlaceHoldings& place, SiteNamer& namer) {
  std::vector<SiteRow> rows;
  std::map<std::pair<std::string, log::Holding>, size_t> index;
  const auto add = [&](const diagnose::SiteHolding& site) {
    if (site.holds_segments) return;
    const log::Holding holding = site.account.holding;
    const std::string text = SiteText(site.account, namer);
    const auto [known, fresh] = index.try_emplace({text, holding}, rows.size());
    if (fresh) rows.push_back({text, holding, {}, std::vector<uint64_t>(site.floors.size())});
    Merge(rows[known->second], site.account.held, site.floors, site.growing);
  };
  std::ranges::for_each(place.sites, add);
  if (place.tensors) std::ranges::for_each(place.tensors->sites, add);
  std::ranges::stable_sort(rows, std::greater{}, [](const SiteRow& row) {
    return std::tuple(row.growing, row.held.bytes, row.held.peak);
  });
  return rows;
}

std::vector<SiteRow> LargestRows(std::vector<SiteRow> rows, size_t limit) {
  std::ranges::stable_sort(rows, std::greater{}, [](const SiteRow& row) {
    return std::pair(row.growing, row.held.peak);
  });
  if (rows.size() <= limit) return rows;
  SiteRow rest{Count(rows.size() - limit + 1, "other site"),
               log::Holding::kNone,
               {},
               std::vector<uint64_t>(rows[0].floors.size())};
  for (const SiteRow& row : std::span(rows).subspan(limit - 1)) {
    Merge(rest, row.held, row.floors, row.growing);
  }
  rows.resize(limit - 1);
  rows.push_back(std::move(rest));
  return rows;
}

std::string PlaceTitle(const log::Total& total) {
  const std::string gpu = total.device >= 0 ? Cat("GPU ", total.device) : "an unknown GPU";
  switch (total.place) {
    case log::Place::kManaged:
      return "Managed, from " + gpu;
    case log::Place::kHost:
      return "Pinned host memory";
    case log::Place::kImported:
      return "Imported, on " + gpu;
    default:
      return total.device >= 0 ? gpu : "On " + gpu;
  }
}

void Write(FindingWriter& out, const diagnose::LeakFinding& leak) {
  const log::Account& account = leak.account;
  const bool imported =
      account.holding == log::Holding::kIpc || account.holding == log::Holding::kReopened;
  const bool tensors = account.holding == log::Holding::kTensor;
  const std::string_view noun = tensors ? "tensor" : imported ? "mapping" : "block";
  out.Headline(
      Style::kWarning, account.device,
      Cat("likely leak of ", tensors ? "tensors" : Cat(NameOf(account.holding), " memory")));
  out.Item("One site grew from ", HumanBytes(leak.bytes_then), " to ", HumanBytes(leak.bytes()),
           " in ", Count(leak.blocks(), noun), ", over ", HumanDuration(leak.duration()),
           leak.launches() != 0 ? Cat(" and ", Count(leak.launches(), "launch", "launches")) : "",
           out.log().running ? ", and has not stopped" : ", and never stopped");
  out.Site(tensors    ? "made at"
           : imported ? "opened at"
                      : "allocated at",
           {.site = account.site, .flags = account.flags});
  if (imported) {
    out.Item("Each open needs a close of its own; until then the owner's memory stays in use.");
  } else if (tensors) {
    out.Item(
        "Something kept them: a list or a dict, or a result that still has its autograd graph.");
    out.Item("Keep x.item() or x.detach().cpu() instead, and evaluate under torch.no_grad().");
  } else if (const auto* cache = diagnose::CacheOf(account.library, out.log())) {
    out.Item("That is where ", cache->name,
             "'s cache ran short, which need not be the line that keeps the memory.");
    out.Item("Look inside with ", cache->look_inside, '.');
  }
}

Document MemoryDocument(const log::Usage& usage, const log::Snapshot& log, SiteNamer& namer) {
  Document document;
  for (const PlaceHoldings& place : diagnose::FindHoldings(usage, log)) {
    if (!document.lines.empty()) document.Blank();
    AddPlace(document, place, log, namer);
  }
  if (document.lines.empty()) return {{{.text = "Nothing was allocated."}}};
  for (const diagnose::LeakFinding& leak : diagnose::FindLeaks(usage, log.heap)) {
    document.Blank();
    document.Append(FindingDocument(leak, log, namer, Length::kFull));
  }
  return document;
}

}  // namespace gpuguard::render
