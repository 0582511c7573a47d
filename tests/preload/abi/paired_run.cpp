#include "tests/preload/abi/paired_run.h"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "base/text.h"
#include "tests/preload/abi/binaries.h"

namespace gpuguard::test {

PairedRun::PairedRun(const Command& command, Environment environment) {
  const Result bare = RunCommand(command, environment);
  environment["LD_PRELOAD"] = BuildPath("libgpuguard.so") + " " + environment["LD_PRELOAD"];
  environment["GPUGUARD_DIR"] = folder_ / "logs";
  const Result guarded = RunCommand(command, environment);
  if (bare.status != 0 || guarded.status != 0 || bare.err != guarded.err) {
    throw std::runtime_error(Cat(Join(command, " "), "\nbare: ", bare.status, " ", bare.err,
                                 "\nguarded: ", guarded.status, " ", guarded.err));
  }
  bare_ = Lines(bare.out);
  guarded_ = Lines(guarded.out);
}

std::vector<std::string> PairedRun::Notices() const {
  const auto report = OutputOf({BuildPath("gpuguard"), "report", "--json", folder_ / "logs"});
  return nlohmann::json::parse(Join(report, "\n")).at("processes").at(0).at("notices");
}

std::vector<std::string> PairedRun::Events() const {
  std::vector<std::string> events;
  for (const auto& line : OutputOf({BuildPath("gpuguard"), "events", "--json", folder_ / "logs"})) {
    const auto event = nlohmann::json::parse(line);
    events.push_back(Cat(event.at("api").get<std::string>(), " ", event.at("status").dump()));
  }
  return events;
}

Probe::Probe(const std::string& library, const std::vector<std::string>& requests)
    : command_{BuildPath("tests/preload/abi/probe"), library, folder_ / "requests"} {
  WriteFile(command_.back(), Join(requests, "\n"));
}

Environment WithRealDriver() {
  return {{"LD_LIBRARY_PATH", std::filesystem::path(RealDriver()).parent_path()},
          {"CUDA_VISIBLE_DEVICES", "-1"}};
}

}  // namespace gpuguard::test
