// The gpuguard command, on the logs of live, killed and finished processes.

#include <csignal>
#include <filesystem>

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

namespace fs = std::filesystem;

class TheCommand : public Guarded {
 protected:
  // The call is in the log a moment after the program's last output.
  void OnceBlocked(const Process& process) {
    EXPECT_TRUE(process.WaitForOutput("launched"));
    EXPECT_TRUE(
        Eventually(std::chrono::seconds(60), [&] { return Events().back()["status"].is_null(); }));
  }

  void ExpectRefusal(const Command& arguments, const std::string& cause) {
    const Result result = Cli(arguments);
    EXPECT_EQ(result.status, 2) << cause;
    EXPECT_EQ(result.out, "");
    EXPECT_THAT(result.err, HasSubstr(cause));
  }
};

TEST_F(TheCommand, ReadsAProcessWhileItHangsAndAfterSigkill) {
  for (const std::string& build : Builds()) {
    fs::remove_all(folder_ / "logs");
    Process process(Simulated({Scenario("never_finishes_" + build)}),
                    Preloaded({{"GPUGUARD_HANG", "1h"}}));
    OnceBlocked(process);
    const Json live = ProcessReport();
    EXPECT_EQ(live["state"], "running");
    EXPECT_EQ(live["pid"], process.pid());
    EXPECT_THAT(live["findings"], IsEmpty());
    EXPECT_EQ(live["open_calls"].at(0)["api"], ApiPrefix(build) + "DeviceSynchronize");
    EXPECT_TRUE(Events().back()["status"].is_null());

    kill(process.pid(), SIGKILL);
    EXPECT_EQ(process.Wait().status, 128 + SIGKILL);
    const Result report = Cli({"report"});
    EXPECT_EQ(report.status, 1);
    EXPECT_THAT(report.out, HasSubstr("vanished with GPU work in flight"));
    EXPECT_THAT(report.out, HasSubstr(SiteOf("never_finishes.cu", "wait")));
    EXPECT_THAT(report.out, HasSubstr(SiteOf("never_finishes.cu", "spin")));
    const Json finding = OnlyFinding("unfinished");
    EXPECT_EQ(finding["certain"], false);
    EXPECT_THAT(SuspectsOf(finding), ElementsAre("spin"));
  }
}

TEST_F(TheCommand, TheReportSaysAllThatTheVerdictSaid) {
  std::istringstream verdict(Run({Scenario("out_of_bounds_cuda")}).err);
  const std::string report = Cli({"report"}).out;
  int lines = 0;
  for (std::string line; std::getline(verdict, line); ++lines) {
    if (line.starts_with("  Full report")) continue;
    EXPECT_THAT(report, HasSubstr(line));
  }
  EXPECT_GT(lines, 10);
}

TEST_F(TheCommand, ABinaryThatChangedIsNotMisread) {
  const std::string program = folder_ / "program";
  fs::copy(Scenario("out_of_bounds_cuda"), program);
  fs::copy(Scenario("out_of_bounds_cuda.twin"), program + ".twin");
  Run({program});
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("out_of_bounds.cu:"));

  fs::copy(Scenario("every_kind_cuda"), program, fs::copy_options::overwrite_existing);
  const std::string changed = Cli({"report"}).out;
  EXPECT_THAT(changed, HasSubstr("program has changed since the run"));
  EXPECT_THAT(changed, HasSubstr("launched at  program+0x"));
  EXPECT_THAT(changed, Not(HasSubstr(".cu:")));
  EXPECT_THAT(changed, HasSubstr("scatter<float>"));
  EXPECT_EQ(Findings()[0]["suspects"][0]["site"]["native"][0]["module_state"], "changed");

  fs::remove(program);
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("program is missing"));
}

TEST_F(TheCommand, APythonFileThatChangedIsNotQuoted) {
  const std::string script = folder_ / "script.py";
  fs::copy(SourcePath("tests/preload/scenarios/uses_extension.py"), script);
  Run({"python3", script, Scenario("extension.so"), "fault"});
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("in look_up    extension.launch_gather("));
  WriteFile(script, "\n" + ReadFile(script));
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("in look_up\n"));
}

TEST_F(TheCommand, NamesAndPathsStayText) {
  const std::string script = folder_ / "a\x1b[2J\n\xff \xc3\xa9.py";
  fs::copy(SourcePath("tests/preload/scenarios/uses_extension.py"), script);
  const Result result = Run({"python3", script, Scenario("extension.so"), "fault"});
  for (const std::string& text : {result.err, Cli({"report"}).out, Cli({"events"}).out}) {
    EXPECT_THAT(text, HasSubstr("a\\x1b[2J\\x0a\\xff \xc3\xa9.py:"));
    EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  }
  EXPECT_THAT(Findings()[0]["suspects"][0]["site"]["python"][0]["file"],
              EndsWith("a\x1b[2J\n\xef\xbf\xbd \xc3\xa9.py"));
}

TEST_F(TheCommand, DefaultsToTheNewestRunAndTakesFilesAndFolders) {
  Run({Scenario("out_of_bounds_cuda")}, {{"RANK", "5"}});
  const std::string faulted = LogFiles().at(0);
  Run({Scenario("every_kind_cuda")});

  const Result newest = Cli({"report"});
  EXPECT_EQ(newest.status, 0);
  EXPECT_THAT(newest.out, HasSubstr("No failure found."));
  EXPECT_TRUE(Json::parse(Cli({"report", "--json"}).out)["first_failure"].is_null());
  EXPECT_EQ(Cli({"report", faulted}).status, 1);

  const Json both = Json::parse(Cli({"report", "--json", folder_ / "logs", faulted}).out);
  EXPECT_EQ(both["schema"], 1);
  EXPECT_EQ(both["processes"].size(), 2);
  EXPECT_EQ(both["first_failure"]["rank"], 5);
  EXPECT_EQ(both["first_failure"]["pid"], both["processes"][0]["pid"]);
}

TEST_F(TheCommand, ProcessesThatRanTogetherAreOneRun) {
  Process process(Simulated({Scenario("never_finishes_cuda")}), Preloaded({{"RANK", "0"}}));
  OnceBlocked(process);
  Run({Scenario("out_of_bounds_cuda")}, {{"RANK", "1"}});
  const Json report = Json::parse(Cli({"report", "--json"}).out);
  EXPECT_EQ(report["processes"].size(), 2);
  EXPECT_EQ(report["processes"][0]["findings"].at(0)["kind"], "hang");
  EXPECT_EQ(report["first_failure"]["rank"], 1);
}

TEST_F(TheCommand, EventsCanBeLimitedToTheLastFew) {
  Run({Scenario("every_kind_cuda")});
  const std::string last = Cli({"events", "--last", "2"}).out;
  EXPECT_EQ(Occurrences(last, "\n"), 2);
  EXPECT_THAT(last, HasSubstr("cudaSetDevice(GPU 99) -> cudaErrorInvalidDevice at every_kind.cu:"));
}

TEST_F(TheCommand, BadInputIsRefusedWithItsCause) {
  ExpectRefusal({"report"}, "no logs here");
  ExpectRefusal({"report", folder_ / "absent"}, "No such file or directory");
  ExpectRefusal({"report", "--json", "/dev/null"}, "not a regular file");
  ExpectRefusal({"events", SourcePath("LICENSE")}, "not a gpuguard log");
  ExpectRefusal({"events", "--last", "-1"}, "--last");
  ExpectRefusal({"reprot"}, "reprot");
  ExpectRefusal({}, "Usage");

  Run({Scenario("every_kind_cuda")});
  std::string log = ReadFile(LogFiles().at(0));
  WriteFile(folder_ / "short", log.substr(0, 1000));
  ExpectRefusal({"report", folder_ / "short"}, "cut short, inside its header");
  log[8] = 77;
  WriteFile(folder_ / "future", log);
  ExpectRefusal({"report", folder_ / "future"}, "has format 77");

  const Result mixed = Cli({"report", folder_ / "future", LogFiles().at(0)});
  EXPECT_EQ(mixed.status, 2);
  EXPECT_THAT(mixed.out, HasSubstr("No failure found."));
}

}  // namespace
}  // namespace gpuguard::test
