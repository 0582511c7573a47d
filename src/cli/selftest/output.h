#pragma once

#include <span>
#include <string>

#include "cli/selftest/runner.h"

namespace gpuguard::selftest {

std::string_view VendorName(Vendor vendor);
std::string TargetText(const Target& target);
// The table's lines for the last result so far. A reason that repeats is not spelled out again.
std::string RowText(std::span<const Result> results);
std::string SummaryText(std::span<const Target> targets);
size_t CountOf(std::span<const Target> targets, Outcome outcome);

std::string JsonText(std::span<const Target> targets, std::string_view version, int status);

}  // namespace gpuguard::selftest
