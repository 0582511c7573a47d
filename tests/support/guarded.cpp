#include "tests/support/guarded.h"

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "base/text.h"

namespace gpuguard::test {
namespace {

std::string Product(const char* variable, const std::string& name) {
  const char* chosen = getenv(variable);
  return chosen != nullptr ? chosen : BuildPath(name);
}

}  // namespace

Command Guarded::Simulated(const Command& command, const Command& flags) {
  Command whole = {SourcePath("scripts/simulate")};
  whole.insert(whole.end(), flags.begin(), flags.end());
  const bool hip6 = command.at(0).ends_with("_hip6");
  if (hip6) whole.emplace_back("--hip6");
  whole.insert(whole.end(), {"--", command[0].substr(0, command[0].size() - (hip6 ? 1 : 0))});
  whole.insert(whole.end(), command.begin() + 1, command.end());
  return whole;
}

Environment Guarded::Preloaded(Environment environment) const {
  environment.try_emplace("LD_PRELOAD", Preload());
  environment.try_emplace("GPUGUARD_DIR", folder_ / "logs");
  return environment;
}

Result Guarded::Run(const Command& command, const Environment& environment, const Command& flags) {
  Result result = RunCommand(Simulated(command, flags), Preloaded(environment));
  EXPECT_FALSE(result.timed_out) << result.out << result.err;
  return result;
}

Result Guarded::RunUnguarded(const Command& command, const Command& flags) {
  return RunCommand(Simulated(command, flags));
}

Result Guarded::Cli(Command arguments) const {
  arguments.insert(arguments.begin(), Product("TEST_CLI", "gpuguard"));
  return RunCommand(arguments, {{"GPUGUARD_DIR", folder_ / "logs"}});
}

Json Guarded::ProcessReport() const {
  const Result result = Cli({"report", "--json"});
  EXPECT_EQ(result.err, "");
  return Json::parse(result.out).at("processes").at(0);
}

Json Guarded::OnlyFinding(const std::string& kind) const {
  const Json findings = Findings();
  EXPECT_EQ(findings.size(), 1) << Cli({"report"}).out;
  EXPECT_EQ(findings.at(0).at("kind"), kind);
  return findings.at(0);
}

std::vector<Json> Guarded::Events() const {
  std::vector<Json> events;
  std::istringstream lines(Cli({"events", "--json"}).out);
  for (std::string line; std::getline(lines, line);) events.push_back(Json::parse(line));
  return events;
}

std::vector<Json> Guarded::EventsOfKind(const std::string& kind) const {
  std::vector<Json> events = Events();
  std::erase_if(events, [&](const Json& event) { return event.at("kind") != kind; });
  return events;
}

std::vector<std::string> Guarded::LogFiles() const {
  std::vector<std::string> files;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder_ / "logs", absent)) {
    if (!entry.path().filename().string().starts_with('.')) files.push_back(entry.path());
  }
  return files;
}

std::string Preload() { return Product("TEST_PRELOAD", "libgpuguard.so"); }

std::string Scenario(const std::string& name) {
  return BuildPath("tests/preload/scenarios/" + name);
}

Names Builds() {
  Names builds = HipBuilds();
  builds.insert(builds.begin(), "cuda");
  return builds;
}

Names HipBuilds() {
  const char* chosen = getenv("DOWNLOADS_DIR");
  const std::string downloads = chosen != nullptr ? chosen : SourcePath("build");
  return std::filesystem::exists(downloads + "/vendors/hip6") ? Names{"hip", "hip6"} : Names{"hip"};
}

Names EveryBuild() {
  Names builds = Builds();
  builds.emplace_back("static");
  return builds;
}

std::string ApiPrefix(const std::string& build) {
  return build.starts_with("hip") ? "hip" : "cuda";
}

Command FlagsFor(const std::string& build) {
  return build == "hip6" ? Command{"--hip6"} : Command();
}

std::string SiteOf(const std::string& source, const std::string& label) {
  std::istringstream lines(
      ReadFile(SourcePath(Contains(source, "/") ? source : "tests/preload/scenarios/" + source)));
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    if (line.ends_with("site: " + label) || Trim(line) == label)
      return Cat(BaseName(source), ':', number);
  }
  throw std::invalid_argument(Cat(source, " has no site ", label));
}

std::string PlaceOf(const Json& frame) {
  if (frame.at("file").is_null()) return "";
  return Cat(BaseName(frame["file"].get<std::string>()), ':', frame.at("line").get<int>());
}

Names SuspectsOf(const Json& finding) {
  Names names;
  for (const Json& suspect : finding.at("suspects")) {
    const std::string kernel = suspect.at("kernel");
    names.push_back(kernel.substr(0, kernel.find('(')));
  }
  return names;
}

size_t Occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += part.size()) ++count;
  return count;
}

}  // namespace gpuguard::test
