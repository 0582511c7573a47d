#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "analysis/render/sites.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/values.h"
#include "cli/commands/commands.h"
#include "cli/commands/logs.h"
#include "cli/commands/set/assignments.h"
#include "cli/installation.h"
#include "cli/run/run.h"
#include "cli/selftest/child.h"
#include "cli/suggestion.h"

namespace gpuguard::cli {
namespace {

std::string Footer() {
  std::string text =
      "Record a program with: gpuguard run -- PROGRAM\n"
      "or with: LD_PRELOAD=$(gpuguard --library-path) PROGRAM\n\n"
      "Exit status: 0 all well, 1 a failure was found, 2 the command could not do its job.\n\n"
      "Settings, as environment variables:";
  for (const Setting& setting : AllSettings()) {
    text += Cat("\n  ", setting.name, ": ", setting.values,
                setting.fallback.empty() ? "" : Cat(" (default ", setting.fallback, ')'),
                "\n      ", setting.meaning);
  }
  return text;
}

std::string CheckCount(const std::string& text) {
  return ParseWhole(text) ? "" : "needs a whole number, not " + Printable(text);
}

CLI::App* AddSet(CLI::App& app, SetOptions& options) {
  CLI::App* set = app.add_subcommand("set", "Change settings in a running process or job");
  const auto keep = [&options](const std::string& id) { options.job = id; };
  set->add_option_function<std::string>("--job", keep, "In place of PID: a job's processes here")
      ->type_name("ID");
  set->add_option("words", options.words, "A pid, with its descendants, or a log; then the changes")
      ->type_name("PID NAME=VALUE");
  set->footer(Cat("NAME is ", LiveSettingNames(), "; gpuguard --help lists their values.\n",
                  "Example: gpuguard set 4121 sync='*attention*' hang=60s"));
  return set;
}

void AddFilters(CLI::App& command, Filters& filters, std::string& last) {
  const auto add = [&](const char* flag, const char* type, std::vector<std::string>& values,
                       const char* meaning) {
    // Not as a vector: CLI11 would take the logs for more values, and brackets for a list.
    command
        .add_option_function<std::string>(
            flag, [&values](const std::string& value) { values.push_back(value); }, meaning)
        ->type_name(type)
        ->trigger_on_parse();
  };
  add("--kind", "KIND,...", filters.kinds, "Only these kinds: launch, alloc, free, copy, sync...");
  add("--kernel", "GLOB,...", filters.kernels, "Only launches of these kernels, or launch:FROM-TO");
  add("--thread", "ID,...", filters.threads, "Only the calls of these threads");
  add("--stream", "ID,...", filters.streams, "Only these streams: numbers, default, per-thread");
  command.add_flag("--errors", filters.errors, "Only the calls that returned an error");
  command.add_option("--last", last, "Of the calls that pass, only the last N of each process")
      ->type_name("N")
      ->check(CheckCount);
}

CLI::Option* AddOutput(CLI::App& command, const char* flag, Options& options, const char* meaning) {
  const auto keep = [&options](const std::string& path) { options.output = path; };
  return command.add_option_function<std::string>(flag, keep, meaning)->type_name("FILE");
}

// For the help only; see ParseRunFlags.
CLI::App* AddRunCommand(CLI::App& app) {
  CLI::App* command = app.add_subcommand("run", "Run a command under gpuguard");
  command->add_option("command", "The job and its arguments, after --")->type_name("...");
  for (const Setting& setting : AllSettings()) {
    const std::string flag = FlagFor(setting);
    if (flag.empty()) continue;
    command->add_option(flag)
        ->description(Cat(setting.meaning, ".\nTakes ", setting.values))
        ->type_name(ValueIsOptional(setting) ? "[VALUE]" : "VALUE");
  }
  command->footer("Signals go to the job, and its exit status becomes ours.");
  return command;
}

void AddPathFlags(CLI::App& app) {
  const auto add = [&app](const char* flag, std::string (*text)(), const char* meaning) {
    const auto print = [text] {
      std::cout << text() << '\n';
      throw CLI::Success();
    };
    app.add_flag_callback(flag, print, meaning);
  };
  add("--library-path", PreloadPath, "Print what to put in LD_PRELOAD");
  add("--include-path", IncludePath, "Print the folder that holds gpuguard/gpuguard.h");
  add("--cmake-path", CmakePath, "Print the folder of the CMake package, for gpuguard_DIR");
  add("--relink-flags", RelinkFlags, "Print the linker flags for a static CUDA runtime");
}

CLI::App* AddSelftest(CLI::App& app, SelftestOptions& options) {
  CLI::App* command =
      app.add_subcommand("selftest", "Try gpuguard on this machine's GPU; it provokes faults");
  command->add_flag("-y,--yes", options.yes, "Provoke the faults without asking");
  command->add_flag("--json", options.json, "Print one JSON document, for a bug report");
  command->add_option("--device", options.device, "The GPU; default 0")->type_name("N");
  command->add_option("--vendor", options.vendor, "cuda or hip; by default each that has a GPU");
  command->add_option("--only", options.only, "Run only these checks")
      ->type_name("NAME,...")
      ->delimiter(',');
  command->add_option("--timeout", options.timeout, "For each child process; default 60s")
      ->type_name("TIME");
  command->add_option("--cudart", options.cudart, "The CUDA runtime to try")->type_name("FILE");
  return command;
}

// `help report` is `report --help`.
std::vector<std::string> WordsOf(int argc, char** argv) {
  std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  if (words.empty()) return words;
  if (words[0] == "help") {
    words.erase(words.begin());
    words.resize(std::min<size_t>(words.size(), 1));
    if (!words.empty() && (words[0] == "help" || words[0].starts_with('-'))) words.clear();
    words.emplace_back("--help");
  }
  if (words[0] == "version") words[0] = "--version";
  return words;
}

void RefuseUnknownCommand(const CLI::App& app, const std::vector<std::string>& words) {
  std::vector<std::string> commands = {"help"};
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
  if (words.empty() || std::ranges::count(commands, words[0]) != 0) return;
  const std::string flag = words[0].substr(0, words[0].find('='));
  const auto is_its = [&](const Setting& setting) { return FlagFor(setting) == flag; };
  // CLI11 deals with our other flags.
  if (flag.starts_with('-') && flag != "--" && std::ranges::none_of(AllSettings(), is_its)) return;
  const std::string meant = SuggestionFor(words, commands);
  throw std::runtime_error(
      Cat(Shorten(words[0], 200), " is not a command of gpuguard; ",
          meant.empty() ? "see gpuguard --help" : "did you mean: " + Shorten(meant, 2000)));
}

int Run(int argc, char** argv) {
  if (argc > 1 && argv[1] == selftest::kChildCommand) {
    return selftest::ChildMain(argc - 2, argv + 2);
  }
  CLI::App app("gpuguard: the black box for GPU programs", "gpuguard");
  app.set_version_flag("--version", "gpuguard " GPUGUARD_VERSION);
  app.require_subcommand(0, 1);

  AddPathFlags(app);
  const CLI::App* job = AddRunCommand(app);
  const std::vector<std::string> words = WordsOf(argc, argv);
  if (!words.empty() && words[0] == job->get_name()) {
    const RunRequest request = ParseRunFlags(std::span(words).subspan(1));
    if (!request.help) return RunJob(request);
    std::cout << job->help(app.get_name());
    return kAllWell;
  }

  Options options;
  CLI::App* report = app.add_subcommand("report", "Say what went wrong");
  CLI::App* events = app.add_subcommand("events", "List the recorded calls, oldest first");
  CLI::App* memory = app.add_subcommand("memory", "Show who holds memory, and what keeps growing");
  CLI::App* trace = app.add_subcommand("export", "Write the calls as a trace that Perfetto opens");
  CLI::App* list = app.add_subcommand("list", "Show the runs, and how each ended");
  CLI::App* triage = app.add_subcommand("triage", "Group the findings of many runs by fingerprint");
  for (CLI::App* command : {report, events, trace, memory, list, triage}) {
    command->add_option(
        "logs", options.paths,
        command == list || command == triage
            ? "Log files or folders; by default the log folder"
            : "Log files, folders or pids; by default the newest run in the log folder");
    command->add_flag_callback("--trust", TrustAllLogs,
                               "For a log from elsewhere: quote local source lines, lift the caps");
  }
  report->add_flag("--json", options.json, "Print one JSON document");
  report->add_flag("--all", options.all, "Show every process in full, not one of each kind");
  triage->add_flag("--json", options.json, "Print one JSON document");
  triage->add_flag("--all", options.all, "Show every group, not only the commonest");
  std::string run;
  for (CLI::App* command : {report, events, trace, memory}) {
    command->add_option("--run", run, "Only the run with this number in gpuguard list")
        ->type_name("N")
        ->check([](const std::string& text) -> std::string {
          return ParseWhole(text) > 0U ? "" : "needs a number from 1, not " + Printable(text);
        });
    command->add_option("--run-of", options.run_of, "Only the run that this log belongs to")
        ->type_name("LOG")
        ->excludes("--run");
  }
  for (CLI::App* command : {report, events, trace, memory}) {
    command->add_flag_callback("--full-stacks", render::ShowWholeStacks,
                               "Show every frame, those of frameworks and wrappers too");
  }
  list->add_flag("--json", options.json, "Print one JSON document");
  memory->add_flag("--json", options.json, "Print one JSON document");
  events->add_flag("--json", options.json, "Print one JSON object a line");
  std::string last;
  for (CLI::App* command : {report, triage}) {
    AddOutput(*command, "--html", options, "Write one self-contained page to this file")
        ->excludes("--json")
        ->excludes("--all");
  }
  AddOutput(*trace, "-o,--output", options, "Write to this file, not to stdout");
  for (CLI::App* command : {events, trace}) AddFilters(*command, options.filters, last);
  SetOptions set_options;
  CLI::App* set = AddSet(app, set_options);
  CLI::App* doctor = app.add_subcommand("doctor", "Say whether gpuguard will work here");
  std::optional<std::string> program;
  doctor->add_option_function<std::string>(
      "program", [&program](const std::string& name) { program = name; },
      "Also examine this program, library or script");
  SelftestOptions selftest_options;
  CLI::App* selftest = AddSelftest(app, selftest_options);
  app.footer(Footer());

  RefuseUnknownCommand(app, words);
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    std::cerr << "gpuguard: " << Printable(error.what()) << "\nSee gpuguard --help.\n";
    return kCouldNotRun;
  }
  options.last = ParseWhole(last).value_or(options.last);
  options.run = ParseWhole(run).value_or(0);
  if (*doctor) return Doctor(program);
  if (*list) return List(options);
  if (*report) return Report(options);
  if (*triage) return Triage(options);
  if (*events) return Events(options);
  if (*trace) return Export(options);
  if (*memory) return Memory(options);
  if (*set) return Set(set_options);
  if (*selftest) return Selftest(selftest_options);
  std::cerr << app.help();
  return kCouldNotRun;
}

}  // namespace
}  // namespace gpuguard::cli

int main(int argc, char** argv) {
  try {
    const int status = gpuguard::cli::Run(argc, argv);
    if (std::cout.flush()) return status;
    std::cerr << "gpuguard: cannot write the output\n";
  } catch (const std::exception& error) {
    std::cerr << "gpuguard: " << gpuguard::Printable(error.what()) << '\n';
  }
  return gpuguard::cli::kCouldNotRun;
}
