#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "preload/policy/oom/entry_point.h"
#include "preload/record/blind_spots.h"
#include "preload/record/host_thread.h"
#include "preload/record/kernel_words.h"
#include "preload/throw/pointer_flow.h"
#include "preload/verdict/violations.h"

namespace gpuguard::preload {

// Keeps the pointer that a failed allocation has left from reaching a kernel, unless the program
// may be dealing with the failure; see docs/reference/exceptions.md. Thread-safe.
class IgnoredFailures {
 public:
  IgnoredFailures(Session& session, Violations& violations)
      : session_(session), violations_(violations), words_(session) {}

  // Whether it must see this call.
  bool Watches(const Call& call) const {
    return (call.has_kernel || call.api->op == Op::kAlloc) && any_;
  }

  // The program is about to get the code of `failure`; or, unless it is `told`, a success.
  void Add(const Call& call, const ProgramCall& origin, const log::Event& failure, bool told,
           ThreadState& thread);
  // Refuses a launch, or a graph's node, that is given such a pointer, and plans its exception.
  Change Decide(const Call& call, ThreadState& thread);
  void AfterCall(const Call& call, const ThreadState& thread);

 private:
  // One word of one kernel's arguments.
  using Place = std::pair<log::Ref, size_t>;

  struct Failure {
    const log::Event call;
    const char* const api;
    const uint64_t thread;
    const Address left;  // In the program's variable; 0 if that is not known.
    const unwind::Snapshot snapshot;
    const ErrorGetter peek;  // Of a static runtime, whose last error no hook sees being read.
    std::atomic<bool> maybe_seen;
    std::atomic<bool> refused = false;   // So the program was not dealing with it.
    std::atomic<bool> thrown = false;    // So it may be doing that now.
    std::atomic<bool> refilled = false;  // A later allocation has gone into its variable.

    // Under the session's lock.
    std::set<Place> bad_places{};
    std::map<std::pair<log::Ref, log::Ref>, unwind::PointerFlow> flows{};
  };
  using Failures = std::vector<std::shared_ptr<Failure>>;
  struct Launch {
    const Call& call;
    ThreadState& thread;
    std::vector<KernelWord> words;
  };

  Failures Current();
  bool LeadsNowhere(Address value, const Launch& launch);
  unwind::PointerFlow Trace(const Failure& failure, const Launch& launch);
  static bool MayBeSeen(Failure& failure, const ThreadState& thread);
  const unwind::PointerFlow& FlowTo(const Launch& launch, Failure& failure);
  bool IsBad(Failure& failure, const Launch& launch, size_t word);
  Change Refuse(Failure& failure, const Launch& launch, size_t word);

  Session& session_;
  Violations& violations_;
  KernelWords words_;
  std::atomic<bool> any_ = false;
  Failures failures_;  // Oldest first; under the session's lock.
};

}  // namespace gpuguard::preload
