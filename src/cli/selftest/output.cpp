#include "cli/selftest/output.h"

#include <gnu/libc-version.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace gpuguard::selftest {
namespace {

struct Wording {
  Outcome outcome;
  std::string_view table;
  std::string_view summary;
  std::string_view json;
};

// In the order of Outcome.
constexpr Wording kWordings[] = {
    {Outcome::kPassed, "pass", "passed", "passed"},
    {Outcome::kMeasured, "measured", "measured", "measured"},
    {Outcome::kFailed, "FAIL", "failed", "failed"},
    {Outcome::kSkipped, "skipped", "skipped", "skipped"},
    {Outcome::kNotRun, "NOT RUN", "could not run", "not-run"},
};

constexpr size_t kOutcomeWidth = 10;
constexpr size_t kNameWidth = 21;

const Wording& WordingOf(Outcome outcome) { return kWordings[static_cast<size_t>(outcome)]; }

// Noise can make a difference negative, and it is shown as it is.
std::string Change(uint64_t bare, uint64_t guarded) {
  std::array<char, 80> text{};
  const auto microseconds = [](uint64_t nanoseconds) { return nanoseconds / 1000.0; };
  std::snprintf(text.data(), text.size(), "%+.2f us on %.2f",
                microseconds(guarded) - microseconds(bare), microseconds(bare));
  return text.data();
}

std::string DetailOf(const Result& result) {
  const auto& [detail, bare, guarded] = result.judgement;
  if (!bare || !guarded) return detail;
  return Cat("the call ", Change(bare->call, guarded->call), "; until done ",
             Change(bare->total, guarded->total));
}

Json CostJson(const Cost& cost) { return {{"call_ns", cost.call}, {"total_ns", cost.total}}; }

Json ResultJson(const Result& result) {
  const auto& [detail, bare, guarded] = result.judgement;
  Json json = {{"name", result.check->name},
               {"claim", result.check->claim},
               {"result", WordingOf(result.outcome).json},
               {"detail", render::TextOrNull(DetailOf(result))},
               {"duration_ms", result.duration_ns / 1'000'000}};
  if (bare && guarded) json.update({{"bare", CostJson(*bare)}, {"guarded", CostJson(*guarded)}});
  if (!result.output.empty()) json["output"] = result.output;
  if (!result.folder.empty()) json["folder"] = result.folder;
  return json;
}

}  // namespace

std::string_view VendorName(Vendor vendor) { return vendor == Vendor::kHip ? "HIP" : "CUDA"; }

std::string TargetText(const Target& target) {
  return Printable(Cat("GPU ", target.device, " of ", VendorName(target.vendor), ' ',
                       target.version, " (", target.name, ')'));
}

std::string RowText(std::span<const Result> results) {
  const Result& result = results.back();
  std::string text = Cat("  ", Padded(WordingOf(result.outcome).table, kOutcomeWidth),
                         Padded(result.check->name, kNameWidth), result.check->claim, '\n');
  std::string detail = DetailOf(result);
  if (detail.empty()) return text;
  if (result.outcome == Outcome::kNotRun && results.size() > 1 &&
      DetailOf(results[results.size() - 2]) == detail) {
    detail = "as above";
  }
  return Cat(text, Padded("", 4 + kOutcomeWidth + kNameWidth), Printable(detail), '\n');
}

size_t CountOf(std::span<const Target> targets, Outcome outcome) {
  size_t count = 0;
  for (const Target& target : targets) {
    count += std::ranges::count(target.results, outcome, &Result::outcome);
  }
  return count;
}

std::string SummaryText(std::span<const Target> targets) {
  std::vector<std::string> counts;
  for (const Wording& wording : kWordings) {
    const size_t count = CountOf(targets, wording.outcome);
    if (count != 0) counts.push_back(Cat(count, ' ', wording.summary));
  }
  std::string text = Cat(Join(counts, ", "), ".\n");
  for (const Target& target : targets) {
    const auto failed = std::ranges::find(target.results, Outcome::kFailed, &Result::outcome);
    if (failed == target.results.end()) continue;
    return Cat(text, "Do not rely on what failed. Please report it, with the output of --json.\n",
               "The logs of those checks are in ",
               Printable(failed->folder.substr(0, failed->folder.rfind('/'))), '\n');
  }
  return text;
}

std::string JsonText(std::span<const Target> targets, std::string_view version, int status) {
  utsname system{};
  uname(&system);
  Json json = {
      {"schema", 1},
      {"gpuguard", version},
      {"system",
       {{"linux", system.release}, {"machine", system.machine}, {"glibc", gnu_get_libc_version()}}},
      {"exit_status", status},
      {"summary", Json::object()},
      {"gpus", Json::array()},
      {"absent", Json::array()}};
  for (const Wording& wording : kWordings) {
    json["summary"][std::string(wording.json)] = CountOf(targets, wording.outcome);
  }
  for (const Target& target : targets) {
    const std::string vendor = Lower(VendorName(target.vendor));
    if (target.found.outcome != Outcome::kPassed) {
      json["absent"].push_back({{"vendor", vendor}, {"reason", target.found.judgement.detail}});
      continue;
    }
    Json checks = Json::array();
    for (const Result& result : target.results) checks.push_back(ResultJson(result));
    json["gpus"].push_back({{"vendor", vendor},
                            {"device", target.device},
                            {"name", target.name},
                            {"version", target.version},
                            {"library", target.library},
                            {"checks", checks}});
  }
  return Cat(render::Dump(json, 2), '\n');
}

}  // namespace gpuguard::selftest
