#include "cli/selftest/runner.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/clock.h"
#include "base/descriptor.h"
#include "cli/installation.h"
#include "log/folder.h"

namespace gpuguard::selftest {
namespace {

namespace fs = std::filesystem;
using cli::Exit;

constexpr size_t kLargestNotes = 1 << 20;
constexpr size_t kShownOutput = 4000;
// Reading a log has nothing to do with the GPU, and so with the user's limit.
constexpr uint64_t kReadingNs = 120'000'000'000;

// The first would change what is tested. The others make launches wait, or faults stop for a
// debugger or a core file.
bool IsLeftOut(std::string_view variable) {
  return StartsWithAny(
      variable, {"GPUGUARD", "CUDA_LAUNCH_BLOCKING=", "HIP_LAUNCH_BLOCKING=", "AMD_SERIALIZE_",
                 "CUDA_DEVICE_WAITS_ON_EXCEPTION=", "CUDA_ENABLE_COREDUMP_ON_EXCEPTION=",
                 "CUDA_COREDUMP_", "HSA_ENABLE_DEBUG=", "HIP_SKIP_ABORT_ON_GPU_ERROR="});
}

// The user's other preloads stay, since their programs run with those too.
std::vector<std::string> Variables(bool guarded) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (IsLeftOut(*variable)) variables.emplace_back(*variable, strcspn(*variable, "="));
  }
  variables.push_back("LD_PRELOAD=" + cli::PreloadList(guarded));
  if (!guarded) variables.emplace_back("GPUGUARD=0");
  return variables;
}

// In the file system where the preload keeps its markers, if that is possible.
int NewSharedPage() {
  int page = open("/dev/shm", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (page < 0) page = memfd_create("gpuguard-selftest", MFD_CLOEXEC);
  if (const int error = WriteAll(page, std::string(getpagesize(), '\0'))) {
    close(page);
    GiveUp("cannot make a page of shared memory: ", ErrorText(error));
  }
  return page;
}

void ReadNotes(Evidence& evidence) {
  std::istringstream notes(ReadStart(evidence.job.notes, kLargestNotes));
  for (std::string key, value; std::getline(notes, key, '=') && std::getline(notes, value, '\0');) {
    evidence.notes[key] = value;
  }
}

std::string LastLineOf(std::string_view output) {
  output = Trim(output);
  return output.empty() ? "" : Cat(": ", Shorten(output.substr(output.rfind('\n') + 1), 200));
}

// Returns if the child came to the end that its check has in store.
void JudgeEnding(const Check& check, const Exit& exit, uint64_t limit_ns, Evidence& evidence) {
  const bool ended = evidence.notes.contains(kOutcome);
  if (ended) {
    const auto outcome = static_cast<Outcome>(std::stoi(evidence.Noted(kOutcome)));
    if (outcome != Outcome::kPassed) throw Stop(outcome, evidence.Noted(kReason));
  }
  const char* when = ended ? " on its way out" : "";
  if (exit.kind == Exit::kTimedOut || exit.kind == Exit::kUnkillable) {
    Fail("the process hung", when, ", and was killed after ", HumanDuration(limit_ns));
  }
  if (exit.kind == Exit::kStatus) {
    if (ended && exit.number == 0) return;
    Fail("the process ended with status ", exit.number, when, LastLineOf(evidence.output));
  }
  if (evidence.notes.contains(kArmed)) {
    if (check.ending == Ending::kKilled && exit.number == SIGKILL) return;
    // Beneath gpuguard, the verdict has to show that it was the fault. Otherwise ROCm's words do.
    const selftest::Run& run = check.runs[evidence.job.run];
    const bool is_due = evidence.job.vendor == Vendor::kHip
                            ? run.guarded || Contains(evidence.output, "emory access fault")
                            : std::ranges::count(run.settings, "GPUGUARD_COREDUMP=1") != 0;
    evidence.aborted = check.ending == Ending::kFault && exit.number == SIGABRT && is_due;
    if (evidence.aborted) return;
  }
  Fail("the process died", when, " (", strsignal(exit.number), ')', LastLineOf(evidence.output));
}

}  // namespace

Runner::Runner(Setup setup)
    : setup_(std::move(setup)), program_(fs::read_symlink("/proc/self/exe")) {
  const fs::path parent = fs::absolute(log::DefaultFolder()).parent_path();
  folder_ = parent / "gpuguard-selftest-XXXXXX";
  if (mkdtemp(folder_.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(),
                            Cat("cannot make a folder in ", parent.string()));
  }
}

// Only the folders of checks that failed are left, and they keep this one.
Runner::~Runner() {
  std::error_code ignored;
  for (const char* name : {"/work", "/kernels"}) {
    fs::remove_all(folder_ + name, ignored);
  }
  fs::remove(folder_, ignored);
}

std::string Runner::Ask(const char* subcommand, const std::string& folder) const {
  if (!fs::exists(folder + "/logs")) Fail("gpuguard saw no GPU call, and made no log");
  const Exit exit = cli::RunCommand(
      {{program_, subcommand, "--json", folder + "/logs"}, Variables(false), kReadingNs});
  if (exit.kind != Exit::kStatus || exit.number > 1) {
    Fail("gpuguard ", subcommand, " could not read the log", LastLineOf(exit.err));
  }
  std::ofstream(Cat(folder, '/', subcommand, ".json")) << exit.out;
  return exit.out;
}

void Runner::RunChild(const Check& check, const std::string& folder, Evidence& evidence) {
  const Job& job = evidence.job;
  const selftest::Run& run = check.runs[job.run];
  fs::create_directories(folder);
  const Descriptor page(NewSharedPage());
  cli::Command command{{program_, std::string(kChildCommand), job.name, Cat(job.run),
                        Cat(static_cast<int>(job.vendor)), Cat(job.device), job.notes, job.code,
                        job.cudart, job.catcher},
                       Variables(run.guarded),
                       setup_.limit_ns,
                       /*merge_stderr=*/true,
                       page.get()};
  if (run.guarded) command.variables.push_back(Cat("GPUGUARD_DIR=", folder, "/logs"));
  std::ranges::copy(run.settings, std::back_inserter(command.variables));

  const Exit exit = cli::RunCommand(command);
  if (exit.kind == Exit::kUnkillable) {
    obstacles_[job.vendor] = Cat("process ", exit.number, " is stuck in the driver");
  }
  ReadNotes(evidence);
  evidence.output = exit.out;
  std::ofstream(folder + "/output") << exit.out;
  evidence.ask = [this, folder](const char* subcommand) { return Ask(subcommand, folder); };
  if (pread(page.get(), &evidence.shared, sizeof evidence.shared, 0) != sizeof evidence.shared) {
    GiveUp("cannot read the shared memory");
  }
  JudgeEnding(check, exit, setup_.limit_ns, evidence);
}

Result Runner::Attempt(const Check& check, Vendor vendor, std::vector<Evidence>& runs) {
  const uint64_t start = Now(CLOCK_MONOTONIC);
  const std::string work = folder_ + "/work";
  fs::remove_all(work);
  Result result{&check};
  try {
    for (size_t i = 0; i < check.runs.size(); ++i) {
      const std::string folder = Cat(work, '/', i + 1);
      runs.emplace_back().job = {std::string(check.name),
                                 i,
                                 vendor,
                                 setup_.device,
                                 folder + "/notes",
                                 folder_ + "/kernels",
                                 setup_.cudart,
                                 setup_.catcher};
      RunChild(check, folder, runs.back());
    }
    if (check.judge != nullptr) result.judgement = check.judge(runs);
    if (result.judgement.guarded) result.outcome = Outcome::kMeasured;
    if (result.judgement.detail.empty()) result.judgement.detail = runs.back().Noted(kDetail);
  } catch (const std::exception& error) {
    const auto* stop = dynamic_cast<const Stop*>(&error);
    result.outcome = stop != nullptr ? stop->outcome() : Outcome::kNotRun;
    result.judgement = {error.what()};
    result.output = Shorten(runs.back().output, kShownOutput);
  }
  result.duration_ns = Now(CLOCK_MONOTONIC) - start;
  return result;
}

Target Runner::Find(Vendor vendor) {
  static const Check describe{kDescribe, "", {Bare(nullptr)}};
  std::vector<Evidence> runs;
  Target target{vendor, setup_.device, Attempt(describe, vendor, runs)};
  target.name = runs[0].Noted("name");
  target.version = runs[0].Noted("version");
  target.library = runs[0].Noted("library");
  return target;
}

Result Runner::Run(const Check& check, Vendor vendor) {
  std::vector<Evidence> runs;
  if (obstacles_.emplace(vendor, "").second) {
    const Result prepared = Attempt({kPrepare, "", {Bare(nullptr)}}, vendor, runs);
    if (prepared.outcome != Outcome::kPassed) {
      obstacles_[vendor] =
          Cat("no kernel runs, even without gpuguard: ", prepared.judgement.detail);
      return {&check, Outcome::kNotRun, {obstacles_[vendor]}, prepared.output};
    }
    runs.clear();
  }
  if (!obstacles_[vendor].empty()) return {&check, Outcome::kNotRun, {obstacles_[vendor]}};

  Result result = Attempt(check, vendor, runs);
  if (result.outcome == Outcome::kFailed) {
    result.folder = Cat(folder_, vendor == Vendor::kHip ? "/hip-" : "/cuda-", check.name);
    fs::rename(folder_ + "/work", result.folder);
  }
  return result;
}

}  // namespace gpuguard::selftest
