#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "analysis/render/document.h"

// What the GPU itself said of a fault, in words.
namespace gpuguard::render {

// Stable, for scripts; empty for what is unknown.
std::string_view NameOf(diagnose::Exception exception);
std::string_view NameOf(log::Access access);

void WriteGpuEvidence(Document& out, const diagnose::GpuEvidence& gpu);

// It follows the exception where that says more than the error's code.
std::vector<std::string> AdviceOn(const diagnose::FaultFinding& fault);

}  // namespace gpuguard::render
