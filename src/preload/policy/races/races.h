#pragma once

#include <memory>

#include "preload/record/session.h"
#include "preload/verdict/violations.h"

namespace gpuguard::preload {

// GPUGUARD_CHECK=races: gives the program's calls to the detector, and reports what that finds. It
// changes no call and makes none. Thread-safe.
class RacePolicy {
 public:
  RacePolicy(Session& session, Violations& violations);
  ~RacePolicy();

  // The rest is only for when this holds.
  bool on() const { return state_ != nullptr; }

  void BeforeCall(const Call& call, ThreadState& thread);
  void AfterCall(const Call& call, ThreadState& thread);
  void OnTensorMade(const log::Allocation& tensor);
  // Of its block, only the address is read.
  void OnTensorFreed(const log::Freed& tensor);
  // No more will be reported.
  void OnTensorsLost();

 private:
  struct State;

  bool Follows(const Call& call);

  Session& session_;
  Violations& violations_;
  const std::unique_ptr<State> state_;
};

}  // namespace gpuguard::preload
