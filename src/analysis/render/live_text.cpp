#include "analysis/render/live_text.h"

#include <algorithm>

#include "analysis/render/event_text.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

constexpr size_t kMostLines = 10;

std::string OutcomeText(const log::SettingChange& change, bool running) {
  const log::Change& record = change.record;
  if (change.state == log::ChangeState::kApplied) {
    return Cat("in force from ", TimeText(record.answered_ns), ", after ",
               Count(record.launches, "launch", "launches"));
  }
  return Cat("asked for at ", TimeText(record.posted_ns), ", ",
             change.state == log::ChangeState::kRefused      ? "and refused by the preload"
             : change.state == log::ChangeState::kSuperseded ? "and replaced before it took effect"
             : running                                       ? "waits for the next GPU call"
                                                             : "but no GPU call followed");
}

}  // namespace

std::string LabelText(const log::EventLabel& label) {
  return Cat('"', Printable(label.text), '"', label.inferred ? " (inferred)" : "");
}

std::string During(const log::Event& event, const log::Labels& labels) {
  const std::optional<log::EventLabel> label = labels.Of(event);
  return label ? " during " + LabelText(*label) : "";
}

std::string ShortSettingName(std::string_view variable) {
  constexpr std::string_view kPrefix = "GPUGUARD_";
  return Printable(
      Lower(variable.starts_with(kPrefix) ? variable.substr(kPrefix.size()) : variable));
}

std::string AssignmentText(std::string_view variable, std::string_view value) {
  return Cat(ShortSettingName(variable), '=', Printable(ShellQuote(value)));
}

Document LiveDocument(const log::Snapshot& log, const log::Labels& labels) {
  const auto changes = log::ReadChanges(log::FindLiveSection(log.memory, log.header));
  Document document;
  uint64_t shown = 0;
  for (size_t i = 0; i < changes.size(); ++i) {
    const log::Change& record = changes[i].record;
    if (!changes[i].newest && i + kMostLines < changes.size()) continue;
    ++shown;
    document.Property("Set", AssignmentText(log::TextIn(record.name), log::TextIn(record.value)),
                      ' ', OutcomeText(changes[i], log.running));
  }
  if (const uint64_t all = changes.empty() ? 0 : changes.back().record.number; all > shown) {
    document.Property("Set", Count(all - shown, "earlier change"), " left out; --json has ",
                      changes.size(), " of the ", all);
  }
  const std::vector<log::Label> open = labels.Open();
  for (const log::Label& label : std::span(open).first(std::min(open.size(), kMostLines))) {
    document.Property("Label", LabelText({std::string(log::TextIn(label.text))}), " in thread ",
                      label.thread);
  }
  if (open.size() > kMostLines) {
    document.Property("Label", open.size() - kMostLines, " more; --json has all");
  }
  return document;
}

void JobChanges::Add(const log::Snapshot& log) {
  ++processes_;
  for (const auto& change : log::ReadChanges(log::FindLiveSection(log.memory, log.header))) {
    if (!change.newest) continue;
    const log::Change& record = change.record;
    Tally& tally = tallies_[AssignmentText(log::TextIn(record.name), log::TextIn(record.value))];
    ++tally.given;
    if (change.state != log::ChangeState::kApplied) ++tally.not_taken;
  }
}

Document JobChanges::Summary() const {
  Document document;
  for (const auto& [assignment, tally] : tallies_) {
    document.Property("Set", assignment, " in ", tally.given, " of ",
                      Count(processes_, "process", "processes"),
                      tally.not_taken != 0 ? Cat("; not taken by ", tally.not_taken) : "");
  }
  return document;
}

}  // namespace gpuguard::render
