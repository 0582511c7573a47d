#pragma once

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "tests/support/guarded.h"

namespace gpuguard::test {

inline constexpr std::chrono::seconds kPatience(60);
inline constexpr char kWorkedAndFailed[] = "0 2 700\n";

inline std::string Host(const std::string& name) {
  return BuildPath("tests/preload/harmless/" + name);
}

inline Names Lines(const std::string& text) {
  Names lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

// The first line of each message; the rest of a report is indented.
inline Names Messages(const Result& result) {
  Names lines = Lines(result.err);
  std::erase_if(lines, [](const std::string& line) { return line.starts_with("  "); });
  return lines;
}

inline auto OomReport() { return StartsWith("gpuguard: out of memory"); }
inline auto ForkReport() {
  return testing::ContainsRegex("^gpuguard: not initialised .* after a fork");
}
inline auto Verdict() { return StartsWith("gpuguard: illegal memory access"); }

inline Command InShell(const std::string& script, Command command) {
  command.insert(command.begin(), {"sh", "-c", script, "sh"});
  return command;
}

class Harmless : public Guarded {
 protected:
  // Runs `command` both ways, and gives the result under the preload.
  Result Compare(const Command& command, Environment environment = {}, int status = 0) {
    const Command simulated = Simulated(command, {"--fault", "faulty"});
    const Result plain = RunCommand(simulated, environment, kPatience);
    EXPECT_EQ(plain.status, status) << "without the preload\n" << plain.out;
    EXPECT_EQ(plain.err, "");

    environment["LD_PRELOAD"] = Preload() + " " + environment["LD_PRELOAD"];
    Result guarded = RunCommand(simulated, Preloaded(environment), kPatience);
    EXPECT_FALSE(guarded.timed_out);
    EXPECT_EQ(guarded.status, plain.status) << guarded.err;
    EXPECT_EQ(guarded.out, plain.out);
    return guarded;
  }

  Names Apis(const std::string& log) const {
    Names apis;
    for (const std::string& line : Lines(Cli({"events", "--json", log}).out)) {
      apis.push_back(Json::parse(line).at("api"));
    }
    return apis;
  }

  // Oldest first.
  Names Logs() const {
    Names logs = LogFiles();
    std::ranges::sort(logs, {}, [](const std::string& log) { return log.substr(log.rfind('-')); });
    return logs;
  }

  std::string StateOf(const std::string& log) const {
    return Json::parse(Cli({"report", "--json", log}).out).at("processes").at(0).at("state");
  }

  void RemoveLogs() const { std::filesystem::remove_all(folder_ / "logs"); }
};

}  // namespace gpuguard::test
