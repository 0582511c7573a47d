#include "preload/verdict/violations.h"

#include <algorithm>

#include "analysis/diagnose/violations.h"
#include "analysis/render/check_text.h"
#include "base/clock.h"
#include "base/dl_error.h"
#include "base/large_stack.h"
#include "base/text.h"
#include "log/seal.h"
#include "log/shared_memory.h"
#include "preload/verdict/names.h"
#include "preload/verdict/print.h"

namespace gpuguard::preload {
namespace {

constexpr size_t kMostPrinted = 20;
constexpr size_t kMostWarnings = 50;

}  // namespace

Violations::Key Violations::KeyOf(const log::Violation& violation) {
  const log::Hint& hint = violation.hint;
  if (log::IsRace(violation)) {
    // In a loop, each of the two comes first in turn.
    const log::Event& one = violation.suspects[0];
    const log::Event& other = violation.suspects[1];
    const bool by_host = violation.kind == log::ViolationKind::kHostWrite;
    const auto [low, high] = std::minmax(one.site, by_host ? one.site : other.site);
    return {violation.kind, low, high, by_host ? 0 : one.kernel ^ other.kernel, 0, 0};
  }
  if (violation.kind == log::ViolationKind::kOverrun) {
    const log::Event& writer = violation.suspects[0];
    return {violation.kind, writer.site, hint.where.block.site,
            writer.kernel,  0,           violation.certain};
  }
  return {violation.kind,        violation.call.site, {},
          violation.call.kernel, hint.argument,       static_cast<int>(hint.kind)};
}

void Violations::Report(ThreadState& thread, log::Violation violation) {
  std::unique_lock lock(session_.mutex);
  const auto [known, fresh] = reported_.try_emplace(KeyOf(violation));
  if (!fresh) {
    if (known->second != nullptr) ++known->second->count;
    return;
  }
  if (violation.layout != log::kNone) {
    violation.arguments = session_.writer.heap().AddText(thread.arguments.bytes);
  }
  const auto table = session_.writer.Table<log::Violation>(log::kChecks);
  log::Section& section = session_.writer.header().sections[log::kChecks];
  if (section.used < table.size()) {
    known->second = &(table[section.used] = violation);
    log::Publish(section.used, section.used + 1);
    log::Publish(session_.writer.header().checks_seal,
                 log::SealOfChecks(table.first(section.used)));
  } else {
    ++section.dropped;
  }
  const size_t number = reported_.size();
  lock.unlock();

  if (number > kMostPrinted) {
    return session_.Notice(
        Cat("only the first ", kMostPrinted,
            " findings of GPUGUARD_CHECK are printed; gpuguard report has more"));
  }
  PrintVerdict(session_, thread, [&](const log::Snapshot& log) {
    return diagnose::DiagnoseViolation(violation, log.heap);
  });
}

void Violations::ReportRefusal(ThreadState& thread, log::Violation violation, int status) {
  thread.event.flags |= log::kRefused;
  violation.call = thread.event;
  violation.call.flags |= log::kReturned;
  violation.call.status = status;
  violation.call.end_ns = Now(CLOCK_REALTIME);
  violation.layout = thread.arguments.layout;
  Report(thread, violation);
}

void Violations::Warn(ThreadState& thread, const log::Violation& violation, Verbosity shown_at) {
  Key key = KeyOf(violation);
  // Once for a kernel's argument, wherever it is launched.
  if (violation.call.kernel >= log::kFirstRef) std::get<1>(key) = {};
  std::unique_lock lock(session_.mutex);
  if (warned_.size() > kMostWarnings || !warned_.insert(key).second) return;
  const bool too_many = warned_.size() > kMostWarnings;
  lock.unlock();
  std::string text = Cat("GPUGUARD_CHECK gives no more than ", kMostWarnings, " warnings");
  if (!too_many) {
    RunOnLargeStack([&] {
      const DlErrorKeeper keeper;
      render::SiteNamer namer(SymbolizerOf(thread), session_.writer.heap().view(), 0);
      text = render::WarningText(violation, namer);
    });
  }
  session_.Notice(text, shown_at);
}

}  // namespace gpuguard::preload
