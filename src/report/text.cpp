#include "report/text.h"

#include <algorithm>

#include "diagnose/errors.h"
#include "report/advice.h"
#include "report/event_text.h"
#include "report/suspect_list.h"
#include "support/text.h"

namespace gpuguard::report {
namespace {

using diagnose::Suspect;

constexpr size_t kDetailedSuspects = 4;
constexpr size_t kVerdictHolders = 5;

class Page {
 public:
  Page(const log::Snapshot& log, SiteNamer& namer, Length length)
      : log_(log), namer_(namer), full_(length == Length::kFull) {}

  void operator()(const diagnose::FaultFinding& fault);
  void operator()(const diagnose::OomFinding& finding);
  void operator()(const diagnose::UnfinishedFinding& finding);
  std::string Finish();

 private:
  template <class... Parts>
  void Line(const Parts&... parts) {
    text_ += Cat(parts..., '\n');
  }

  std::string Api(const log::Event& event) const { return Printable(log_.heap.Text(event.api)); }
  std::string Place(const log::Event& event) { return namer_.Lines(event, 1)[0].Text(); }
  void Headline(const log::Event& event, std::string_view detail);
  void Site(std::string_view label, const log::Event& event);
  void Work(std::string_view lead, const log::Unfinished& calls);
  void Suspects(const std::vector<Suspect>& suspects);
  void Holders(const log::Oom& oom);

  const log::Snapshot& log_;
  SiteNamer& namer_;
  bool full_;
  std::string text_;
  std::string last_line_;
};

void Page::Headline(const log::Event& event, std::string_view detail) {
  const diagnose::Error* error = diagnose::FindError(event.vendor, event.status);
  Line("gpuguard: ", error != nullptr ? error->description : "failure", " (",
       diagnose::ErrorName(event.vendor, event.status), ')', detail,
       event.device >= 0 ? Cat(" on GPU ", event.device) : "", ", ", ProcessText(log_));
}

void Page::Site(std::string_view label, const log::Event& event) {
  std::string margin(label);
  for (const SiteLine& line : namer_.Lines(event, full_ ? 16 : 3)) {
    Line(margin, line.WithSource());
    margin.assign(label.size(), ' ');
  }
}

void Page::Work(std::string_view lead, const log::Unfinished& calls) {
  const log::Event& event = calls.first;
  std::vector<std::string> facts;
  if (event.op == log::Op::kLaunch)
    facts.push_back(Cat(calls.count > 1 ? "at first " : "", ShapeText(event)));
  if (!log::IsLaunch(event.op) && event.bytes != 0) facts.push_back(HumanBytes(event.bytes));
  if (std::string stream = StreamText(event); !stream.empty()) facts.push_back(std::move(stream));
  if (log::IsLaunch(event.op)) {
    facts.push_back(calls.count == 1 ? Cat("launch ", event.launch)
                                     : Cat("launches ", event.launch, " to ", calls.last_launch));
  }
  Line(lead, WorkName(event, namer_, full_ ? 200 : kVerdictNameWidth), Repeats(calls.count), "   ",
       Join(facts, ", "));
  Site(log::IsLaunch(event.op) ? "    launched at  " : "    called at    ", event);
}

void Page::Suspects(const std::vector<Suspect>& suspects) {
  if (!full_ && suspects.size() > kDetailedSuspects) {
    for (const std::string& line : SuspectsByLine(suspects, namer_)) Line(line);
    return;
  }
  for (size_t i = 0; i < suspects.size(); ++i) {
    Work(Cat("  ", i + 1, ". "), suspects[i].calls);
    Line("    because      ", Join(suspects[i].evidence, "; "));
  }
}

void Page::operator()(const diagnose::FaultFinding& fault) {
  Headline(fault.messenger, "");
  if (fault.hardware) {
    Line("  This is a hardware error. No kernel is to blame; have this host's GPUs checked.");
  } else if (fault.proof != diagnose::Proof::kNone) {
    Work(Cat("  Faulting kernel (certain, ",
             fault.proof == diagnose::Proof::kSync ? "by sync mode" : "nothing else was unfinished",
             "): "),
         fault.suspects[0].calls);
  } else if (fault.suspects.empty()) {
    Line("  No suspect: gpuguard knows of no unfinished work.");
  } else {
    Line("  Suspects: the work that was not proved finished, oldest kernels first.");
    Suspects(fault.suspects);
  }
  for (const std::string& doubt : fault.doubts) Line("  ", doubt);

  const log::Event& messenger = fault.messenger;
  if (messenger.op != log::Op::kGuardWait) {
    const bool suspected = fault.suspects.empty() ||
                           (log::IsWork(messenger.op) && (messenger.flags & log::kNoSuspect) == 0);
    Line("  Reported ", suspected ? "" : "later ", "by ", Api(messenger), " at ", Place(messenger),
         suspected ? "." : ", which is not the cause.");
  }
  if (fault.echoes != 0 && full_) {
    Line("  ", Count(fault.echoes, "later error was an echo", "later errors were echoes"),
         " of this one.");
  }
  if (fault.hardware) return;
  Line("  The context is lost: more memory, a retry or a device reset will not help.");

  if (const std::string selector = SettlingSelector(fault, log_, namer_); !selector.empty()) {
    last_line_ = Cat("  To name the kernel for certain, rerun with GPUGUARD_SYNC=", selector, '\n');
  } else if (std::ranges::count(fault.suspects, log::Op::kGraphLaunch,
                                [](const Suspect& s) { return s.calls.first.op; }) != 0) {
    last_line_ =
        "  To name a kernel inside a graph, rerun without graphs and with GPUGUARD_SYNC=1\n";
  } else if (fault.proof == diagnose::Proof::kNone && fault.suspects.size() > 1 &&
             fault.doubts.empty()) {
    last_line_ =
        "  Sync mode could not wait for all of these; a longer GPUGUARD_SYNC_TIMEOUT may help.\n";
  }
}

void Page::Holders(const log::Oom& oom) {
  if (oom.held_blocks == 0) return Line("  This process held none of that memory.");
  Line("  This process held ", HumanBytes(oom.held_bytes), " in ", Count(oom.held_blocks, "block"),
       ". Largest holders:");
  // Stacks that differ only in frames that are folded away are one holder to the reader.
  std::vector<std::pair<std::string, log::Holder>> holders;
  for (const log::Holder& holder : oom.holders) {
    if (holder.blocks == 0) continue;
    const SiteLine line = namer_.Lines(holder.site, holder.flags, log::kNone, 1)[0];
    const std::string text = Cat(line.WithSource());
    auto same = std::ranges::find(holders, text, [](auto& entry) { return entry.first; });
    if (same == holders.end()) same = holders.insert(same, {text, {}});
    same->second.bytes += holder.bytes;
    same->second.blocks += holder.blocks;
  }
  std::ranges::stable_sort(holders, std::greater{}, [](auto& entry) { return entry.second.bytes; });
  if (!full_ && holders.size() > kVerdictHolders) holders.resize(kVerdictHolders);
  for (const auto& [text, holder] : holders) {
    Line("    ", HumanBytes(holder.bytes), " in ", Count(holder.blocks, "block"), " from ", text);
  }
  if (log_.header.sections[log::kAllocations].dropped != 0) {
    Line("  The log had no room for some blocks, so these figures are too low.");
  }
}

void Page::operator()(const diagnose::OomFinding& finding) {
  const log::Oom& oom = finding.oom;
  Headline(oom.call, oom.call.memory == log::Memory::kPinned ? " for pinned host memory" : "");
  Line("  ", Api(oom.call), oom.call.bytes != 0 ? Cat(" of ", HumanBytes(oom.call.bytes)) : "",
       " failed", oom.attempts > 1 ? Cat(" after ", oom.attempts, " attempts") : "",
       oom.count > 1 ? Cat(" (this site failed ", oom.count, " times)") : "",
       finding.may_still_retry ? "; the program may still retry" : "");
  Site("    called at    ", oom.call);
  Holders(oom);
  const Explanation explanation = Explain(oom, log_.heap);
  Line("  ", explanation.what);
  Line("  ", explanation.remedy);
}

void Page::operator()(const diagnose::UnfinishedFinding& finding) {
  Line("gpuguard: the process vanished with GPU work in flight, ", ProcessText(log_));
  Line("  It was killed, crashed or called _exit. No GPU error had been seen.");
  for (const log::Event& call : finding.open_calls) {
    Line("  Thread ", call.thread, " was inside ", Api(call));
    Site("    called at    ", call);
  }
  if (!finding.suspects.empty()) Line("  Not proved finished, oldest kernels first:");
  Suspects(finding.suspects);
  for (const std::string& doubt : finding.doubts) Line("  ", doubt);
}

std::string Page::Finish() {
  if (!full_ && !log_.path.empty()) {
    Line("  Full report: gpuguard report ", Printable(ShellQuote(log_.path)));
  }
  return text_ + last_line_;
}

}  // namespace

std::string ProcessText(const log::Snapshot& log) {
  return Cat(log.header.rank >= 0 ? Cat("rank ", log.header.rank, ", ") : "", "host ",
             Printable(log.heap.Text(log.header.host)), ", pid ", log.header.pid);
}

std::string FindingText(const diagnose::Finding& finding, const log::Snapshot& log,
                        SiteNamer& namer, Length length) {
  Page page(log, namer, length);
  std::visit(page, finding);
  return page.Finish();
}

}  // namespace gpuguard::report
