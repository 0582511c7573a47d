#include "cli/selftest/evidence.h"

#include <algorithm>
#include <sstream>

#include "analysis/render/json.h"
#include "cli/selftest/outcome.h"

namespace gpuguard::selftest {
namespace {

using render::Json;

std::string TextOf(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump();
}

std::string KernelIn(const Json& event) {
  const std::string name = TextOf(event.value("kernel", Json()));
  return name.substr(0, name.find('('));
}

Suspect SuspectIn(const Json& json) {
  Suspect suspect{KernelIn(json), {}, {}, !json.at("graph").is_null()};
  if (!json.at("arguments").is_null()) {
    auto& values = suspect.arguments.emplace();
    for (const Json& argument : json.at("arguments"))
      values.push_back(TextOf(argument.at("value")));
  }
  for (const Json& hint : json.at("clues")) suspect.hints.push_back(TextOf(hint.at("kind")));
  return suspect;
}

Finding FindingIn(const Json& json) {
  Finding finding{TextOf(json.at("kind")), json.at("certain") == true, {}, {}};
  for (const Json& suspect : json.at("suspects")) finding.suspects.push_back(SuspectIn(suspect));
  const Json flat = json.flatten();
  for (const auto& field : flat.items()) finding.fields[field.key()] = TextOf(field.value());
  return finding;
}

std::string KindsIn(const Report& report) {
  std::vector<std::string> kinds;
  kinds.reserve(report.findings.size());
  for (const Finding& finding : report.findings) kinds.push_back(finding.kind);
  return kinds.empty() ? "nothing" : Join(kinds, ", ");
}

std::string NoticesIn(const Report& report) {
  return report.notices.empty() ? "" : Cat("; ", Join(report.notices, "; "));
}

}  // namespace

std::string Finding::Field(const std::string& pointer) const {
  const auto found = fields.find(pointer);
  return found != fields.end() ? found->second : "";
}

std::string Finding::SuspectsText() const {
  std::vector<std::string> names;
  names.reserve(suspects.size());
  for (const Suspect& suspect : suspects) names.push_back(suspect.kernel);
  return names.empty() ? "nothing" : Join(names, ", ");
}

const Finding& Report::Only(std::string_view kind) const {
  if (findings.size() != 1 || findings[0].kind != kind) {
    Fail("the report found ", KindsIn(*this), ", where one ", kind, " was due", NoticesIn(*this));
  }
  return findings[0];
}

void Report::ExpectNothing() const {
  if (!findings.empty()) Fail("the report found ", KindsIn(*this), " in a correct program");
}

std::string Evidence::Noted(std::string_view key) const {
  const auto found = notes.find(key);
  return found != notes.end() ? found->second : "";
}

Report Evidence::ReadReport() const {
  const Json process = Json::parse(ask("report")).at("processes").at(0);
  Report report{process.at("calls").get<uint64_t>(), {}, {}};
  for (const Json& finding : process.at("findings")) report.findings.push_back(FindingIn(finding));
  for (const Json& notice : process.at("notices")) report.notices.push_back(TextOf(notice));
  return report;
}

std::vector<Event> Evidence::ReadEvents() const {
  std::vector<Event> events;
  std::istringstream lines(ask("events"));
  for (std::string line; std::getline(lines, line);) {
    const Json json = Json::parse(line);
    const Json& device = json.at("device");
    events.push_back({TextOf(json.at("kind")), TextOf(json.at("api")), KernelIn(json),
                      device.is_null() ? -1 : device.get<int>(),
                      !json.at("site").at("native").empty()});
  }
  return events;
}

Finding Evidence::ExpectCulprit(std::string_view kernel) const {
  const Report report = ReadReport();
  const Finding& fault = report.Only("fault");
  if (!fault.certain) {
    Fail("the verdict was not certain; its suspects: ",
         fault.suspects.empty() ? "none" : fault.SuspectsText(), NoticesIn(report));
  }
  if (fault.SuspectsText() != kernel) {
    Fail("the verdict was certain of ", fault.SuspectsText(), ", but ", kernel, " faulted");
  }
  const size_t verdict = output.find("(certain");
  const std::string line = verdict == std::string::npos
                               ? ""
                               : output.substr(verdict, output.find('\n', verdict) - verdict);
  if (!Contains(line, kernel)) Fail("the report named ", kernel, ", but the process did not");
  return fault;
}

void ExpectEvents(const std::vector<Event>& events, const std::vector<std::string_view>& kinds,
                  int device) {
  auto next = events.begin();
  for (const std::string_view kind : kinds) {
    next = std::ranges::find(next, events.end(), kind, &Event::kind);
    if (next == events.end()) Fail("a call of the kind ", kind, " is missing from the log");
    if (next->device != device) Fail(next->api, " was not recorded as a call on GPU ", device);
    if (!next->has_stack) Fail(next->api, " was recorded without its call site");
    ++next;
  }
}

}  // namespace gpuguard::selftest
