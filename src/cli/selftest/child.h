#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "log/format.h"

// The child processes, and what they and their parent agree on.
namespace gpuguard::selftest {

// The first argument of the command when it is started as a child.
inline constexpr std::string_view kChildCommand = "--selftest-child";

// A child's job is one of these, or one run of a check.
inline constexpr std::string_view kDescribe = "describe";
inline constexpr std::string_view kPrepare = "prepare";

// What a child is told, as its arguments.
struct Job {
  std::string name;
  size_t run = 0;
  Vendor vendor = Vendor::kCuda;
  int device = 0;
  std::string notes = {};    // The file that Note writes to.
  std::string code = {};     // The file that holds HIP's kernels.
  std::string cudart = {};   // The runtime that the user chose, if any.
  std::string catcher = {};  // The library of catcher.h.
};

// The start of a page of shared memory, which a child inherits and its parent reads afterwards.
using SharedWords = std::array<uint32_t, 4>;

// Tells the parent something, in a way that outlasts an abort.
void Note(std::string_view key, std::string_view value = "");

// The keys that any child may note.
inline constexpr std::string_view kArmed = "armed";      // A fault is about to be provoked.
inline constexpr std::string_view kOutcome = "outcome";  // The job has come to an end.
inline constexpr std::string_view kReason = "reason";
inline constexpr std::string_view kDetail = "detail";  // Shown beside a pass.

// Takes the arguments behind kChildCommand.
int ChildMain(int count, char** arguments);

}  // namespace gpuguard::selftest
