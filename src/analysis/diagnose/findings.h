#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "analysis/diagnose/gpu_evidence.h"
#include "analysis/diagnose/leaks.h"
#include "log/details.h"
#include "log/format.h"
#include "log/hint.h"
#include "log/misuse.h"
#include "log/tensors.h"
#include "log/violation.h"

namespace gpuguard::diagnose {

struct Suspect {
  log::Unfinished calls;
  log::Arguments arguments = {};
  // In each, the most telling come first.
  std::vector<log::Hint> hints = {};
  std::vector<std::string> evidence = {};
  size_t telling_hints = 0;
  int weight = 0;  // Of the hints that set it apart from other unfinished work; 0 if none does.
  std::vector<log::Hint> tensors = {};  // The others that its arguments point into.
};

enum class Proof {
  kNone,
  kElimination,  // The program's own waits proved everything else finished.
  kSync,         // Sync mode waited before and after it.
  kMarkers,      // Everything else had finished, or had not begun.
  kGpu,          // The faulting instruction is in its code.
  kAssert,       // The failed assert is in its body.
};

// Where a faulting address lies.
struct Place {
  enum class Kind { kNull, kLow, kInside, kFreed, kPast, kBefore, kHost, kUnknown };

  Kind kind = Kind::kUnknown;
  uint64_t distance = 0;  // Past the block's end; otherwise from its start, or from null.
  log::Freed where = {};
};

// An allocation that failed before a fault, and was not retried.
struct IgnoredFailure {
  log::Event call;
  std::optional<log::Hint> pointer;  // The first suspect's bad one, if its arguments show any.
};

struct FaultFinding {
  log::Event reporter;
  Proof proof = Proof::kNone;
  std::vector<Suspect> suspects;     // The weightiest first.
  std::vector<std::string> caveats;  // Why the cause may not be among them, or cannot be told.
  uint64_t echoes = 0;
  bool hardware = false;  // There are then no suspects.
  log::Alarm alarm = {};
  std::vector<Place> places = {};  // Of the alarm's address; the likeliest first.
  std::optional<IgnoredFailure> ignored_failure = {};
  bool later = false;  // It is not the process's first.
  GpuEvidence gpu = {};
  Proof kernel_proof = Proof::kNone;  // Of the first suspect's kernel, whichever launch it was.

  uint64_t time() const { return reporter.end_ns; }
};

struct OomFinding {
  log::Oom oom;
  bool may_still_retry = false;
  bool incomplete = false;  // Some blocks are missing from its figures.
  log::Shortage shortage = {};
  std::vector<log::Site> growing = {};
  std::vector<log::Holder> holders = {};
  log::TensorShortage tensors = {};
  bool caught = false;  // PyTorch raised it, and the program worked on or ended well.

  bool raised_by_pytorch() const { return tensors.requested != 0; }
  bool has_tensors() const { return tensors.cache.reserved != 0 || tensors.cache.allocated != 0; }

  uint64_t time() const { return oom.call.end_ns; }
  // What was in use beyond this process's blocks. Managed memory may not have been on the GPU.
  uint64_t unattributed() const {
    const uint64_t used = shortage.total_bytes - shortage.free_bytes;
    return used - std::min(used, oom.held_bytes - shortage.managed_bytes);
  }
};

// The process vanished with work in flight.
struct UnfinishedFinding {
  std::vector<Suspect> suspects;
  std::vector<log::Event> open_calls;
  std::vector<std::string> caveats;
  uint64_t time_ns = 0;

  uint64_t time() const { return time_ns; }
};

// A thread that is inside a call, or in a polling loop.
struct Waiter {
  log::Event call;
  uint64_t id = 0;  // Of its log::Wait.
  uint64_t since_ns = 0;
  uint64_t waited_ns = 0;
  uint64_t polls = 0;  // 0 for a blocked call.
};

struct HangFinding {
  std::vector<Waiter> waiters;  // The longest wait first.
  std::vector<Suspect> suspects;
  std::vector<std::string> caveats;
  uint64_t limit_ns = 0;
  bool watched = false;  // The limit is the user's own.

  // When it became a hang.
  uint64_t time() const { return waiters.at(0).since_ns + limit_ns; }
};

// An error that showed far from its cause, or not at all.
struct MisuseFinding {
  log::Misuse misuse;

  // The call whose error names the finding.
  const log::Event& headline() const {
    const bool by_cause =
        misuse.kind == log::MisuseKind::kFailedLaunch || misuse.reader.api == log::kNone;
    return by_cause ? misuse.cause : misuse.reader;
  }
  uint64_t time() const { return headline().end_ns; }
};

// What GPUGUARD_CHECK caught.
struct CheckFinding {
  log::Violation violation;
  std::vector<Suspect> suspects;  // The refused call, or the work that may have written.

  uint64_t time() const { return violation.call.end_ns; }
};

// Calls from one site that returned one error.
struct FailedCalls {
  log::Event first;
  uint64_t count = 0;
};

using Finding = std::variant<FaultFinding, OomFinding, HangFinding, CheckFinding, UnfinishedFinding,
                             LeakFinding, MisuseFinding>;

}  // namespace gpuguard::diagnose
