#include <algorithm>

#include "report/advice.h"
#include "report/page.h"

namespace gpuguard::report {
namespace {

constexpr size_t kVerdictHolders = 5;

void Holders(Page& page, const log::Oom& oom) {
  if (oom.held_blocks == 0) return page.Line("  This process held none of that memory.");
  page.Line("  This process held ", HumanBytes(oom.held_bytes), " in ",
            Count(oom.held_blocks, "block"), ". Largest holders:");
  // Stacks that differ only in frames that are folded away are one holder to the reader.
  std::vector<std::pair<std::string, log::Holder>> holders;
  for (const log::Holder& holder : oom.holders) {
    if (holder.blocks == 0) continue;
    const SiteLine line = page.namer().Lines(holder.site, holder.flags, log::kNone, 1)[0];
    const std::string text = Cat(line.WithSource());
    auto same = std::ranges::find(holders, text, [](auto& entry) { return entry.first; });
    if (same == holders.end()) same = holders.insert(same, {text, {}});
    same->second.bytes += holder.bytes;
    same->second.blocks += holder.blocks;
  }
  std::ranges::stable_sort(holders, std::greater{}, [](auto& entry) { return entry.second.bytes; });
  if (!page.full() && holders.size() > kVerdictHolders) holders.resize(kVerdictHolders);
  for (const auto& [text, holder] : holders) {
    page.Line("    ", HumanBytes(holder.bytes), " in ", Count(holder.blocks, "block"), " from ",
              text);
  }
  if (page.log().header.sections[log::kAllocations].dropped != 0) {
    page.Line("  The log had no room for some blocks, so these figures are too low.");
  }
}

}  // namespace

void Write(Page& page, const diagnose::OomFinding& finding) {
  const log::Oom& oom = finding.oom;
  page.Headline(oom.call, oom.call.memory == log::Memory::kPinned ? " for pinned host memory" : "");
  page.Line("  ", page.Api(oom.call),
            oom.call.bytes != 0 ? Cat(" of ", HumanBytes(oom.call.bytes)) : "", " failed",
            oom.attempts > 1 ? Cat(" after ", oom.attempts, " attempts") : "",
            oom.count > 1 ? Cat(" (this site failed ", oom.count, " times)") : "",
            finding.may_still_retry ? "; the program may still retry" : "");
  page.Site("    called at    ", oom.call);
  Holders(page, oom);
  const Explanation explanation = Explain(oom, page.log().heap);
  page.Line("  ", explanation.what);
  page.Line("  ", explanation.remedy);
}

}  // namespace gpuguard::report
