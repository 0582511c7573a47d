#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "base/values.h"
#include "cli/commands/commands.h"
#include "cli/installation.h"
#include "cli/selftest/output.h"

namespace gpuguard::cli {
namespace {

using selftest::Check;
using selftest::Outcome;
using selftest::Target;

selftest::Setup SetupFrom(const SelftestOptions& options) {
  const auto device = ParseWhole(options.device);
  if (!device || *device > INT16_MAX) {
    throw std::invalid_argument(Cat("--device needs a GPU's number, not ", options.device));
  }
  const auto limit = ParseDuration(options.timeout);
  if (limit.value_or(0) == 0) {
    throw std::invalid_argument(
        Cat("--timeout needs a time such as 30s or 2min, not ", options.timeout));
  }
  const std::filesystem::path library = LibraryFile();
  return {library.parent_path() / "gpuguard_selftest.so", static_cast<int>(*device), options.cudart,
          limit.value_or(0)};
}

std::vector<Vendor> VendorsNamed(const std::string& name) {
  std::vector<Vendor> vendors = {Vendor::kCuda, Vendor::kHip};
  std::erase_if(vendors, [&](Vendor vendor) {
    return !name.empty() && Lower(name) != Lower(selftest::VendorName(vendor));
  });
  if (vendors.empty()) throw std::invalid_argument(Cat("--vendor is cuda or hip, not ", name));
  return vendors;
}

void RequireKnownChecks(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (selftest::FindCheck(name) != nullptr) continue;
    std::vector<std::string> known;
    for (const Check& check : selftest::AllChecks()) known.emplace_back(check.name);
    throw std::invalid_argument(
        Cat("there is no check named ", name, "; there are ", Join(known, ", ")));
  }
}

std::vector<const Check*> ChecksFor(const Target& target, const std::vector<std::string>& only) {
  std::vector<const Check*> checks;
  for (const Check& check : selftest::AllChecks()) {
    if (target.found.outcome == Outcome::kPassed &&
        check.only.value_or(target.vendor) == target.vendor &&
        (only.empty() || std::ranges::count(only, check.name) != 0)) {
      checks.push_back(&check);
    }
  }
  return checks;
}

// A job in the background would be stopped at the question.
bool CanAsk() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return isatty(STDIN_FILENO) != 0 && isatty(STDERR_FILENO) != 0 &&
         (foreground < 0 || foreground == getpgrp());
}

bool Agrees(const std::vector<Target>& targets, const SelftestOptions& options) {
  std::string plan;
  for (const Target& target : targets) {
    size_t faults = 0;
    for (const Check* check : ChecksFor(target, options.only)) {
      if (check->ending == selftest::Ending::kFault) faults += check->runs.size();
    }
    if (faults != 0) plan += Cat("  ", Count(faults, "fault"), " on ", TargetText(target), '\n');
  }
  if (plan.empty()) return true;
  std::cerr
      << "gpuguard: the self-test provokes GPU faults, each in a process of its own:\n"
      << plan
      << "The driver writes them to the kernel's log, where a cluster's health checks may take "
         "them for\nbad hardware. They can end other programs under MPS, and some drivers "
         "reset the GPU.\nUse a GPU that has no other work, and drives no display.\n";
  if (options.yes) return true;
  if (!CanAsk()) {
    std::cerr << "gpuguard: there is no terminal to ask at, so nothing was run; --yes agrees\n";
    return false;
  }
  std::cerr << "Go ahead? [y/N] " << std::flush;
  std::string answer;
  std::getline(std::cin, answer);
  if (Lower(Trim(answer)) == "y" || Lower(Trim(answer)) == "yes") return true;
  std::cerr << "gpuguard: nothing was run\n";
  return false;
}

// A vendor that is simply not there is worth a word only if the other is not either.
bool ExplainAbsences(const std::vector<Target>& targets) {
  const bool any = std::ranges::any_of(
      targets, [](const Target& target) { return target.found.outcome == Outcome::kPassed; });
  if (!any) std::cerr << "gpuguard: there is no GPU to test\n";
  for (const Target& target : targets) {
    const Outcome outcome = target.found.outcome;
    if (outcome == Outcome::kPassed || (any && outcome == Outcome::kSkipped)) continue;
    std::cerr << (any ? "gpuguard: leaving out " : "  ") << selftest::VendorName(target.vendor)
              << ": " << Printable(target.found.judgement.detail) << '\n';
  }
  return any;
}

int RunChecks(const selftest::Setup& setup, std::vector<Target>& targets,
              const SelftestOptions& options) {
  // With --json, the table is only a sign of progress.
  std::ostream& table = options.json ? std::cerr : std::cout;
  selftest::Runner runner(setup);
  for (Target& target : targets) {
    for (const Check* check : ChecksFor(target, options.only)) {
      if (target.results.empty()) table << '\n' << TargetText(target) << std::endl;
      target.results.push_back(runner.Run(*check, target.vendor));
      table << selftest::RowText(target.results) << std::flush;
    }
  }
  const auto any = [&](Outcome outcome) { return selftest::CountOf(targets, outcome) != 0; };
  if (std::ranges::all_of(targets, [](const Target& target) { return target.results.empty(); })) {
    std::cerr << "gpuguard: the chosen checks are for the other vendor's GPUs\n";
  } else {
    table << '\n' << selftest::SummaryText(targets);
  }
  if (any(Outcome::kFailed)) return kFailureFound;
  const bool answered = any(Outcome::kPassed) || any(Outcome::kMeasured);
  return answered && !any(Outcome::kNotRun) ? kAllWell : kCouldNotRun;
}

std::vector<Target> FindTargets(const selftest::Setup& setup, const SelftestOptions& options) {
  std::vector<Target> targets;
  selftest::Runner runner(setup);
  for (const Vendor vendor : VendorsNamed(options.vendor)) {
    targets.push_back(runner.Find(vendor));
  }
  return targets;
}

}  // namespace

int Selftest(const SelftestOptions& options) try {
  RequireKnownChecks(options.only);
  const selftest::Setup setup = SetupFrom(options);
  std::vector<Target> targets = FindTargets(setup, options);
  const bool runs = ExplainAbsences(targets) && Agrees(targets, options);
  const int status = runs ? RunChecks(setup, targets, options) : kCouldNotRun;
  if (options.json) std::cout << selftest::JsonText(targets, GPUGUARD_VERSION, status);
  return status;
} catch (const Interrupted& interrupted) {
  raise(interrupted.signal);
  return kCouldNotRun;
}

}  // namespace gpuguard::cli
