#include "analysis/render/oom_text.h"

#include <algorithm>
#include <set>

#include "analysis/render/advice.h"
#include "analysis/render/memory_text.h"
#include "analysis/render/page.h"

namespace gpuguard::render {
namespace {

constexpr size_t kVerdictHolders = 5;

void Holders(Page& page, const diagnose::OomFinding& finding) {
  const log::Oom& oom = finding.oom;
  if (oom.held_blocks == 0) return page.Line("  This process held none of that memory.");
  page.Line("  This process held ", HumanBytes(oom.held_bytes), " in ",
            Count(oom.held_blocks, "block"), ". Largest holders:");
  // Stacks that differ only in frames that are folded away are one holder to the reader.
  std::vector<std::pair<std::string, log::Holder>> holders;
  std::set<std::string> growing;
  for (const log::Holder& holder : oom.holders) {
    if (holder.blocks == 0) continue;
    const SiteLine line = page.namer().Lines(holder.site, holder.flags, log::kNone, 1)[0];
    const std::string text = Cat(line.WithSource());
    if (std::ranges::count(finding.growing, holder.site) != 0) growing.insert(text);
    auto same = std::ranges::find(holders, text, [](auto& entry) { return entry.first; });
    if (same == holders.end()) same = holders.insert(same, {text, {}});
    same->second.bytes += holder.bytes;
    same->second.blocks += holder.blocks;
  }
  std::ranges::stable_sort(holders, std::greater{}, [](auto& entry) { return entry.second.bytes; });
  if (!page.full() && holders.size() > kVerdictHolders) holders.resize(kVerdictHolders);
  for (const auto& [text, holder] : holders) {
    page.Line("    ", HumanBytes(holder.bytes), " in ", Count(holder.blocks, "block"), " from ",
              text, growing.contains(text) ? "  (keeps growing)" : "");
  }
  if (finding.incomplete) {
    page.Line("  The ledger had no room for some blocks, so these figures may be too low.");
  }
}

void Libraries(Page& page, const diagnose::OomFinding& finding) {
  const log::HeapView& heap = page.log().heap;
  std::vector<std::string> shares;
  for (const log::Shortage::Share& share : finding.shortage.libraries) {
    if (share.blocks == 0) continue;
    shares.push_back(Cat(LibraryName(heap, share.library), ' ', HumanBytes(share.bytes)));
  }
  if (!shares.empty()) page.Line("  By library: ", Join(shares, ", "));
  if (const uint64_t managed = finding.shortage.managed_bytes; managed != 0) {
    page.Line("  Of that, ", HumanBytes(managed), " is managed, and may not be on the GPU.");
  }
  if (finding.unattributed() != 0) {
    page.Line("  Not attributed: ", HumanBytes(finding.unattributed()),
              ". That is other processes, contexts and their code, and what pools and graphs keep "
              "for reuse.");
  }
}

void Cache(Page& page, const diagnose::OomFinding& finding) {
  const log::HeapView& heap = page.log().heap;
  const log::Oom& oom = finding.oom;
  for (const log::Shortage::Share& share : finding.shortage.libraries) {
    const auto* cache = FindCachingAllocator(heap.Text(share.library));
    // A small one is not why memory ran out.
    if (cache == nullptr || share.bytes < oom.held_bytes / 10) continue;
    page.Line("  ", cache->name, "'s caching allocator holds ", HumanBytes(share.bytes),
              ", and gpuguard cannot see how much of that is in use.");
    page.Line("    Look inside with ", cache->look_inside, '.');
    const auto* asker = FindCachingAllocator(LibraryOf(heap, oom.call.site));
    if (asker == nullptr || asker->name != cache->name) {
      page.Line("    To leave room for others, ", cache->make_room, '.');
    }
  }
}

}  // namespace

// The outermost library is the one whose error the program sees.
const Disguise* DisguiseOf(const log::Oom& oom, SiteNamer& namer) {
  if (oom.outcome == log::OomOutcome::kThrown || oom.outcome == log::OomOutcome::kHandlerThrew) {
    return nullptr;
  }
  const Disguise* outermost = nullptr;
  for (const log::NativeFrame& frame : namer.heap().Native(oom.call.site.native).frames) {
    const auto* found = frame.module ? FindDisguise(frame.module->path, "") : nullptr;
    if (found != nullptr) outermost = found;
  }
  if (outermost != nullptr || oom.call.site.python != log::kNone) return outermost;
  // Function names cost debug information, which Python's frameworks have gigabytes of.
  for (const NamedFrame& frame : namer.Native(oom.call.site.native).frames) {
    if (const auto* found = FindDisguise("", frame.source.function)) outermost = found;
  }
  return outermost;
}

void Write(Page& page, const diagnose::OomFinding& finding) {
  const log::Oom& oom = finding.oom;
  page.Headline(oom.call, oom.call.memory == log::Memory::kPinned ? " for pinned host memory" : "");
  page.Line("  ", page.Api(oom.call),
            oom.call.bytes != 0 ? Cat(" of ", HumanBytes(oom.call.bytes)) : "", " failed",
            oom.attempts > 1 ? Cat(" after ", oom.attempts, " attempts") : "",
            oom.count > 1 ? Cat(" (this site failed ", oom.count, " times)") : "",
            finding.may_still_retry ? "; the program may still retry" : "");
  page.Site("    called at    ", oom.call);
  if ((oom.call.flags & log::kInjected) != 0) {
    page.Line("  The failure was injected by GPUGUARD_FAIL_ALLOC.");
  }
  if (const Disguise* disguise = DisguiseOf(oom, page.namer())) {
    page.Line("  This is out of memory, though ", disguise->name, " may report it as ",
              disguise->errors, '.');
  }
  if (const log::Shortage& shortage = finding.shortage; shortage.total_bytes != 0) {
    page.Line("  The GPU had ", HumanBytes(shortage.free_bytes), " free of ",
              HumanBytes(shortage.total_bytes), '.');
  }
  Holders(page, finding);
  Libraries(page, finding);
  if (oom.call.memory != log::Memory::kPinned) Cache(page, finding);
  const Explanation explanation = Explain(oom, page.log().heap);
  page.Line("  ", explanation.what);
  page.Line("  ", explanation.remedy);
}

}  // namespace gpuguard::render
