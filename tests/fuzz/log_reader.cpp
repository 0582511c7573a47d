// Input: a log. It is diagnosed and put into words, so that every bad field is really used. The
// paths in it are not followed.

#include <algorithm>
#include <random>

#include "analysis/diagnose/diagnose.h"
#include "analysis/diagnose/job.h"
#include "analysis/render/event_text.h"
#include "analysis/render/job_text.h"
#include "analysis/render/json.h"
#include "analysis/render/memory_text.h"
#include "analysis/render/text.h"
#include "base/text.h"
#include "log/live.h"
#include "tests/fuzz/target.h"

namespace gpuguard::fuzz {
namespace {

void RequirePrintable(std::string text) {
  std::erase(text, '\n');
  Require(Printable(text) == text, "nothing in a log can steer a terminal");
}

void ShowFindings(const log::Snapshot& log, render::SiteNamer& namer) {
  const std::vector<diagnose::Finding> findings = diagnose::Diagnose(log);
  const diagnose::Member member = render::Describe(log, findings, namer);
  Require(log.damage.empty() || member.role != diagnose::Role::kFinished, "damage is not all well");
  RequirePrintable(render::JobDocument(diagnose::MergeJob({member, member})).Text());
  for (const diagnose::Finding& finding : findings) {
    for (const auto length : {render::Length::kVerdict, render::Length::kFull}) {
      RequirePrintable(render::FindingText(finding, log, namer, length));
    }
    const render::Json json = render::FindingJson(finding, log, namer);
    Require(log.damage.empty() || json.at("certain") == false, "a damaged log proves nothing");
    const auto* fault = std::get_if<diagnose::FaultFinding>(&finding);
    Require(fault == nullptr || fault->proof == diagnose::Proof::kNone ||
                (log.damage.empty() && fault->suspects.size() == 1),
            "a certain verdict has one suspect, from a sound log");
  }
}

void ShowCalls(const log::Snapshot& log, render::SiteNamer& namer) {
  constexpr size_t kEnough = 4;
  for (const log::Event& event : std::span(log.events).last(std::min(log.events.size(), kEnough))) {
    RequirePrintable(render::EventLine(event, namer, namer.Lines(event, 1)[0].Text()));
  }
  if (!log.events.empty()) {
    render::Json json = render::EventJson(log.events.back(), namer);
    json.update(render::ProcessJson(log));
    Require(
        render::EventJsonWriter(log, namer).LineOf(log.events.back()) == render::Dump(json) + '\n',
        "a streamed event is the same as one in a report");
  }
  for (const diagnose::FailedCalls& calls : diagnose::OtherErrors(log)) {
    RequirePrintable(render::WorkName(calls.first, namer, 100));
  }
}

void Show(const log::Snapshot& log) {
  symbols::Symbolizer symbolizer;
  render::SiteNamer namer(symbolizer, log);
  RequirePrintable(render::ProcessText(log));
  diagnose::Notices(log);
  log::ReadChanges(log::FindLiveSection(log.memory, log.header));
  ShowFindings(log, namer);
  ShowCalls(log, namer);
  if (const auto usage = log::ReadUsage(log)) {
    RequirePrintable(render::MemoryDocument(*usage, log, namer).Text());
    render::MemoryJson(*usage, log, namer);
  }
}

void Run(std::string_view input) {
  std::optional<log::Snapshot> log;
  try {
    // The parent's pid has no other use here, so it says whether the writer is taken to live.
    const size_t parent = offsetof(log::Header, parent_pid);
    log = log::Salvage(input, log::Parts::kAll, input.size() > parent && input[parent] % 4 == 1);
  } catch (const log::ReadError&) {
    return;
  }
  log->read_ns = log->header.last_ns + 3'000'000'000;
  // Nothing may throw from here on: what can be opened can be reported.
  Show(*log);
}

}  // namespace
}  // namespace gpuguard::fuzz

extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

// libFuzzer's own mutations mostly shift the bytes, which in a log spoils all that follows. So they
// are kept to a few bytes in a place that is in use, apart from the odd cut.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  constexpr size_t kWindow = 8;
  std::minstd_rand random(seed);
  if (size < kWindow || random() % 64 == 0) return LLVMFuzzerMutate(data, size, most);
  size_t at = random() % size;
  for (int tries = 0; tries < 32 && data[at] == 0; ++tries) at = random() % size;
  at = std::min((at + random() % 16) / 4 * 4, size - kWindow);
  LLVMFuzzerMutate(data + at, kWindow, kWindow);
  return size;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  gpuguard::fuzz::Run(gpuguard::fuzz::View(data, size));
  return 0;
}
