#include <algorithm>

#include "analysis/render/advice.h"
#include "analysis/render/finding_writer.h"
#include "analysis/render/memory_text.h"

namespace gpuguard::render {
namespace {

constexpr size_t kVerdictHolders = 5;

void Holders(FindingWriter& out, const diagnose::OomFinding& finding) {
  const log::Oom& oom = finding.oom;
  if (oom.held_blocks == 0) {
    out.Item("This process held none of that memory.");
    return;
  }
  out.Item("This process held ", HumanBytes(oom.held_bytes), " in ",
           Count(oom.held_blocks, "block"), ". Largest holders:");
  // Stacks that differ only in frames that are not shown make one row.
  struct Row {
    SiteLine site;
    uint64_t bytes = 0;
    uint64_t blocks = 0;
    bool growing = false;
  };
  std::vector<Row> rows;
  for (const log::Holder& holder : oom.holders) {
    if (holder.blocks == 0) continue;
    const SiteLine site = out.namer().Lines(holder.site, holder.flags, log::kNone, 1)[0];
    auto row = std::ranges::find(rows, site, &Row::site);
    if (row == rows.end()) row = rows.insert(row, {site});
    row->bytes += holder.bytes;
    row->blocks += holder.blocks;
    row->growing = row->growing || std::ranges::count(finding.growing, holder.site) != 0;
  }
  std::ranges::stable_sort(rows, std::greater{}, &Row::bytes);
  if (!out.full() && rows.size() > kVerdictHolders) rows.resize(kVerdictHolders);
  for (const Row& row : rows) {
    Line& line = out.Detail(HumanBytes(row.bytes), " in ", Count(row.blocks, "block"), " from ",
                            row.site.Text());
    line.aside = row.site.source;
    if (row.growing) (line.aside.empty() ? line.text : line.aside) += "  (keeps growing)";
  }
  if (finding.incomplete) {
    out.Item("The ledger had no room for some blocks, so these figures may be too low.");
  }
}

void Libraries(FindingWriter& out, const diagnose::OomFinding& finding) {
  const log::HeapView& heap = out.log().heap;
  std::vector<std::string> shares;
  for (const log::Shortage::Share& share : finding.shortage.libraries) {
    if (share.blocks == 0) continue;
    shares.push_back(Cat(LibraryName(heap, share.library), ' ', HumanBytes(share.bytes)));
  }
  if (!shares.empty()) out.Item("By library: ", Join(shares, ", "));
  if (const uint64_t managed = finding.shortage.managed_bytes; managed != 0) {
    out.Item("Of that, ", HumanBytes(managed), " is managed, and may not be on the GPU.");
  }
  if (finding.unattributed() != 0) {
    out.Item("Not attributed: ", HumanBytes(finding.unattributed()),
             ". That is other processes, contexts and their code, and what pools and graphs keep "
             "for reuse.");
  }
}

void Cache(FindingWriter& out, const diagnose::OomFinding& finding) {
  const log::HeapView& heap = out.log().heap;
  const log::Oom& oom = finding.oom;
  for (const log::Shortage::Share& share : finding.shortage.libraries) {
    const auto* cache = FindCachingAllocator(heap.Text(share.library));
    // A small one is not why memory ran out.
    if (cache == nullptr || share.bytes < oom.held_bytes / 10) continue;
    out.Item(cache->name, "'s caching allocator holds ", HumanBytes(share.bytes),
             ", and gpuguard cannot see how much of that is in use.");
    out.Detail("Look inside with ", cache->look_inside, '.');
    const auto* asker = FindCachingAllocator(LibraryOf(heap, oom.call.site));
    if (asker == nullptr || asker->name != cache->name) {
      out.Detail("To leave room for others, ", cache->make_room, '.');
    }
  }
}

}  // namespace

void Write(FindingWriter& out, const diagnose::OomFinding& finding) {
  const log::Oom& oom = finding.oom;
  out.ErrorHeadline(oom.call,
                    oom.call.memory == log::Memory::kPinned ? " for pinned host memory" : "");
  out.Item(out.Api(oom.call), oom.call.bytes != 0 ? Cat(" of ", HumanBytes(oom.call.bytes)) : "",
           " failed", oom.attempts > 1 ? Cat(" after ", oom.attempts, " attempts") : "",
           oom.count > 1 ? Cat(" (this site failed ", oom.count, " times)") : "",
           finding.may_still_retry ? "; the program may still retry" : "");
  out.Site("called at", oom.call);
  if ((oom.call.flags & log::kInjected) != 0) {
    out.Item("The failure was injected by GPUGUARD_FAIL_ALLOC.");
  }
  if (const MaskingLibrary* masking = MaskingLibraryOf(oom, out.namer())) {
    out.Item("This is out of memory, though ", masking->name, " may report it as ", masking->errors,
             '.');
  }
  if (const log::Shortage& shortage = finding.shortage; shortage.total_bytes != 0) {
    out.Item("The GPU had ", HumanBytes(shortage.free_bytes), " free of ",
             HumanBytes(shortage.total_bytes), '.');
  }
  Holders(out, finding);
  Libraries(out, finding);
  if (oom.call.memory != log::Memory::kPinned) Cache(out, finding);
  const Explanation explanation = Explain(oom, out.log().heap);
  out.Item(explanation.what);
  out.Item(explanation.remedy);
}

}  // namespace gpuguard::render
