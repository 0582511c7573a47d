#pragma once

#include <string>
#include <vector>

#include "analysis/diagnose/manifest.h"
#include "base/settings.h"

namespace gpuguard::cli {

// A signal to the whole job ends a launcher or a shell sooner than the processes beneath it. This
// waits a moment for them.
void AwaitTheDying(const std::vector<diagnose::ManifestEntry>& manifest);

// What is left to say about a job that has ended with `status`, as waitpid gives it: the verdicts
// that its processes did not live to print, or printed where nobody would see them.
std::string JobVerdict(const std::vector<diagnose::ManifestEntry>& manifest, int status,
                       Verbosity verbosity, OutputFormat format);

}  // namespace gpuguard::cli
