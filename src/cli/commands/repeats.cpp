#include "cli/commands/repeats.h"

#include "analysis/diagnose/diagnose.h"
#include "analysis/diagnose/fingerprint.h"
#include "base/text.h"

namespace gpuguard::cli {

void Symptoms::Add(std::span<const diagnose::Finding> findings, const log::Snapshot& log) {
  for (const diagnose::Finding& finding : findings) {
    (diagnose::IsWait(finding) ? waits_ : own_).insert(diagnose::Fingerprint(finding, log));
    const auto* fault = std::get_if<diagnose::FaultFinding>(&finding);
    if (fault != nullptr && fault->kernel_proof != diagnose::Proof::kNone) names_kernel_ = true;
  }
}

bool RepeatFilter::Fold(const Symptoms& symptoms, diagnose::Role outcome, bool is_job,
                        const std::string& name) {
  if (!wanted_) return false;
  const auto [kind, fresh] = kinds_.try_emplace(
      {is_job, outcome, symptoms.fingerprints(), symptoms.names_kernel()}, Kind{name});
  if (!fresh) ++kind->second.others;
  return !fresh;
}

render::Document RepeatFilter::Summary() const {
  render::Document out;
  for (const auto& [key, kind] : kinds_) {
    if (kind.others == 0) continue;
    const auto& [is_job, outcome, fingerprints, names_kernel] = key;
    out.Item(is_job ? Count(kind.others, "more run")
                    : Count(kind.others, "more process", "more processes"),
             " like ", kind.first, ": ", diagnose::NameOf(outcome), ", with ",
             fingerprints.empty()       ? "no finding"
             : fingerprints.size() == 1 ? "fingerprint " + *fingerprints.begin()
                                        : Cat("the same ", fingerprints.size(), " fingerprints"));
  }
  if (out.lines.empty()) return out;
  render::Document whole;
  whole.Blank();
  whole.Add(render::Style::kHeading, "Left out as repeats:");
  whole.Append(out);
  whole.Plain("gpuguard triage groups them by job, host and GPU; report --all shows each.");
  return whole;
}

}  // namespace gpuguard::cli
