#include "analysis/render/oom_text.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/diagnose/holdings.h"
#include "analysis/render/advice.h"
#include "analysis/render/finding_writer.h"
#include "analysis/render/memory_text.h"
#include "model/libraries.h"

namespace gpuguard::render {
namespace {

constexpr size_t kVerdictHolders = 5;
constexpr size_t kReportHolders = 20;

std::string HolderText(const HolderRow& row) {
  return Cat(HumanBytes(row.sum.bytes), " in ",
             Count(row.sum.blocks, row.sum.tensors != 0 ? "tensor" : "block"), " from ",
             row.line.Text());
}

void Holders(FindingWriter& out, const diagnose::OomFinding& finding) {
  const log::Oom& oom = finding.oom;
  if (oom.held_blocks == 0) {
    out.Item("This process held none of that memory.");
    return;
  }
  const std::string held = Cat("This process held ", HumanBytes(oom.held_bytes), " in ",
                               Count(oom.held_blocks, "block"));
  if (finding.has_tensors()) {
    out.Item(held, ". ", CacheText(finding.tensors.cache));
    if (!finding.holders.empty()) out.Item("Largest holders:");
  } else {
    out.Item(held, ". Largest holders:");
  }
  uint64_t unlisted = finding.tensors.cache.allocated;
  size_t place = 0;
  for (const HolderRow& row : HolderRows(finding, out.namer())) {
    ++place;
    if (place > kReportHolders || (!out.full() && place > kVerdictHolders && !row.growing))
      continue;
    Line& line = out.Detail(HolderText(row));
    line.aside = row.line.source;
    if (row.growing) (line.aside.empty() ? line.text : line.aside) += "  (keeps growing)";
    if (row.sum.tensors != 0) unlisted -= std::min(unlisted, row.sum.bytes);
  }
  if (unlisted != 0) out.Detail(HumanBytes(unlisted), " in tensors from other lines");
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
    if (finding.has_tensors() && IsPyTorchAllocator(heap.Text(share.library))) continue;
    // A small one is not why memory ran out.
    if (share.bytes < oom.held_bytes / 10) continue;
    const auto* cache = diagnose::CacheOf(share.library, out.log());
    if (cache == nullptr) continue;
    out.Item(cache->name, "'s caching allocator holds ", HumanBytes(share.bytes),
             ", and gpuguard cannot see how much of that is in use.");
    out.Detail("Look inside with ", cache->look_inside, '.');
    const auto* asker = FindCachingAllocator(LibraryOf(heap, oom.call.site));
    if (asker == nullptr || asker->name != cache->name) {
      out.Detail("To leave room for others, ", cache->make_room, '.');
    }
  }
}

// What PyTorch does not use is worth a word only if it would have been enough.
void AdviseOnCache(FindingWriter& out, const diagnose::OomFinding& finding) {
  const log::TensorCache& cache = finding.tensors.cache;
  if (cache.fragmented > cache.unused()) return;
  const uint64_t wanted =
      finding.raised_by_pytorch() ? finding.tensors.requested : finding.oom.call.bytes;
  const uint64_t cached = cache.unused() - cache.fragmented;
  if (cached != 0 && cached >= wanted) {
    out.Item(
        finding.raised_by_pytorch()
            ? "What is cached could not be given back: a graph's pool or a MemPool may hold it."
            : "To leave room for others, call torch.cuda.empty_cache() first, or "
              "torch.cuda.set_per_process_memory_fraction().");
  } else if (cache.fragmented >= std::max(wanted, cache.reserved / 10) &&
             finding.oom.call.memory != log::Memory::kPhysical) {
    out.Item("Against fragmentation, try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.");
  }
}

}  // namespace

std::vector<HolderRow> HolderRows(const diagnose::OomFinding& finding, SiteNamer& namer) {
  std::vector<HolderRow> rows;
  std::map<std::pair<std::string, uint8_t>, size_t> index;
  for (const log::Holder& holder : finding.holders) {
    const SiteLine line = namer.Lines(holder.site, holder.flags, log::kNone, 1)[0];
    const auto [known, fresh] = index.try_emplace({line.Text(), holder.tensors}, rows.size());
    if (fresh) rows.push_back({holder, line});
    HolderRow& row = rows[known->second];
    if (!fresh) {
      row.sum.bytes += holder.bytes;
      row.sum.blocks += holder.blocks;
    }
    row.growing = row.growing || std::ranges::count(finding.growing, holder.site) != 0;
  }
  std::ranges::stable_sort(rows, std::greater{},
                           [](const HolderRow& row) { return row.sum.bytes; });
  return rows;
}

std::string CaughtOomText(const diagnose::OomFinding& finding, const log::Snapshot& log,
                          SiteNamer& namer) {
  const log::Event& call = finding.oom.call;
  const uint64_t bytes = finding.raised_by_pytorch() ? finding.tensors.requested : call.bytes;
  std::string text = Cat("out of memory on GPU ", call.device, " for a tensor of ",
                         HumanBytes(bytes), " at ", namer.Place(call), "; the program went on.");
  const std::vector<HolderRow> rows = HolderRows(finding, namer);
  if (const auto leak = std::ranges::find(rows, true, &HolderRow::growing); leak != rows.end()) {
    text += Cat(" Likely leak: ", HolderText(*leak), " (keeps growing).");
  } else if (!rows.empty()) {
    text += Cat(" Largest holder: ", HolderText(rows[0]), '.');
  }
  if (log.path.empty()) return text;
  return Cat(text, " For this and any later one: gpuguard report ",
             Printable(ShellQuote(log.path)));
}

void Write(FindingWriter& out, const diagnose::OomFinding& finding) {
  const log::Oom& oom = finding.oom;
  out.ErrorHeadline(oom.call,
                    oom.call.memory == log::Memory::kPinned ? " for pinned host memory" : "");
  const std::string failure =
      Cat(out.Api(oom.call), oom.call.bytes != 0 ? Cat(" of ", HumanBytes(oom.call.bytes)) : "",
          " failed", oom.attempts > 1 ? Cat(" after ", oom.attempts, " attempts") : "");
  const bool own_limit = oom.outcome == log::OomOutcome::kAllocatorLimit;
  out.Item(finding.raised_by_pytorch()
               ? Cat("PyTorch raised OutOfMemoryError for a tensor of ",
                     HumanBytes(finding.tensors.requested), own_limit ? "" : ": " + failure)
               : failure,
           oom.count > 1 ? Cat(" (this site failed ", oom.count, " times)") : "",
           finding.may_still_retry ? "; the program may still retry" : "",
           finding.caught ? "; the program went on" : "");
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
  if (!finding.raised_by_pytorch() || own_limit) {
    const Explanation explanation = Explain(oom, out.log().heap);
    out.Item(explanation.what);
    out.Item(explanation.remedy);
  }
  if (finding.has_tensors()) AdviseOnCache(out, finding);
}

}  // namespace gpuguard::render
