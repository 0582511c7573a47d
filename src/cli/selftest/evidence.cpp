#include "cli/selftest/evidence.h"

#include <algorithm>

#include "cli/selftest/outcome.h"

namespace gpuguard::selftest {
namespace {

std::string Listed(const std::vector<std::string>& names) {
  return names.empty() ? "nothing" : Join(names, ", ");
}

std::string NoticesIn(const Json& process) {
  const std::vector<std::string> notices = Fields(process.at("notices"), "");
  return notices.empty() ? "" : Cat("; ", Join(notices, "; "));
}

}  // namespace

std::string Field(const Json& json, const char* pointer) {
  const Json::json_pointer place(pointer);
  if (!json.contains(place) || json.at(place).is_null()) return "";
  return json.at(place).is_string() ? json.at(place).get<std::string>() : json.at(place).dump();
}

std::vector<std::string> Fields(const Json& list, const char* pointer) {
  std::vector<std::string> fields;
  for (const Json& element : list) fields.push_back(Field(element, pointer));
  return fields;
}

std::string KernelOf(const Json& call) {
  const std::string name = Field(call, "/kernel");
  return name.substr(0, name.find('('));
}

std::string SuspectsOf(const Json& finding) {
  std::vector<std::string> names;
  for (const Json& suspect : finding.at("suspects")) names.push_back(KernelOf(suspect));
  return Listed(names);
}

Json OnlyFinding(const Json& process, std::string_view kind) {
  if (const std::string kinds = Listed(Fields(process.at("findings"), "/kind")); kinds != kind) {
    Fail("the report found ", kinds, ", where one ", kind, " was due", NoticesIn(process));
  }
  return process.at("findings").at(0);
}

void ExpectNoFinding(const Json& process) {
  const std::vector<std::string> kinds = Fields(process.at("findings"), "/kind");
  if (!kinds.empty()) Fail("the report found ", Listed(kinds), " in a correct program");
}

void SkipIfNoDumpIsArmed(const Json& process) {
  for (const std::string& notice : Fields(process.at("notices"), "")) {
    if (Contains(notice, "arms no dump")) Skip(notice);
  }
}

Json SuspectNamed(const Json& finding, std::string_view kernel) {
  for (const Json& suspect : finding.at("suspects")) {
    if (KernelOf(suspect) == kernel) return suspect;
  }
  Fail("the verdict suspected ", SuspectsOf(finding), ", but ", kernel, " faulted");
}

void ExpectEvents(const Json& events, const std::vector<std::string_view>& kinds, int device) {
  auto due = kinds.begin();
  for (const Json& event : events) {
    if (due == kinds.end() || Field(event, "/kind") != *due) continue;
    const std::string api = Field(event, "/api");
    if (event.at("device") != device) Fail(api, " was not recorded as a call on GPU ", device);
    if (event.at("site").at("native").empty()) Fail(api, " was recorded without its call site");
    ++due;
  }
  if (due != kinds.end()) Fail("a call of the kind ", *due, " is missing from the log");
}

std::vector<std::string> KernelsLaunched(const Json& events) {
  std::vector<std::string> kernels;
  for (const Json& event : events) {
    if (event.at("kind") == "launch") kernels.push_back(KernelOf(event));
  }
  return kernels;
}

std::string Evidence::Noted(std::string_view key) const {
  const auto found = notes.find(key);
  return found != notes.end() ? found->second : "";
}

Json Evidence::ReadReport() const { return Json::parse(ask("report")).at("processes").at(0); }

Json Evidence::ReadEvents() const {
  return Json::parse(Cat('[', Join(Words(ask("events"), "\n"), ","), ']'));
}

Json Evidence::ExpectCulprit(std::string_view kernel) const {
  const Json process = ReadReport();
  Json fault = OnlyFinding(process, "fault");
  if (fault.at("certain") != true) {
    Fail("the verdict was not certain; its suspects: ",
         fault.at("suspects").empty() ? "none" : SuspectsOf(fault), NoticesIn(process));
  }
  if (SuspectsOf(fault) != kernel) {
    Fail("the verdict was certain of ", SuspectsOf(fault), ", but ", kernel, " faulted");
  }
  const auto names_it = [&](const std::string& line) {
    return Contains(line, "(certain") && Contains(line, kernel);
  };
  if (std::ranges::none_of(Words(output, "\n"), names_it)) {
    Fail("the report named ", kernel, ", but the process did not");
  }
  return fault;
}

}  // namespace gpuguard::selftest
