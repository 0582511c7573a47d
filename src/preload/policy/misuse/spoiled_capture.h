#pragma once

#include <vector>

#include "preload/policy/misuse/misuse_table.h"

namespace gpuguard::preload {

// Ties the error of a spoiled capture to the call that spoiled it, on whichever thread.
class CaptureWatch {
 public:
  CaptureWatch(Session& session, MisuseTable& table) : session_(session), table_(table) {}

  static constexpr bool Matters(Op op) {
    return op == Op::kCaptureBegin || op == Op::kCaptureEnd || op == Op::kStreamDestroy;
  }
  // `thread.event` has failed, or is a call that matters.
  void AfterCall(ThreadState& thread);

 private:
  // How well a failed call explains a capture's end; the first of the best is kept.
  enum class Claim { kNone, kMaybe, kSure };

  struct Capture {
    uint64_t id = 0;
    log::Event begin;
    log::Event spoiler = {};
    Claim claim = Claim::kNone;
    log::Misuse* record = nullptr;
    bool reported = false;
  };

  // These are called under the session's lock.
  void Begin(const log::Event& event);
  Capture* Find(const ThreadState& thread);
  void NoteForbiddenCall(const ThreadState& thread);
  void Blame(Capture& capture, const log::Event& call, Claim claim);
  static log::Misuse RecordOf(const Capture& capture);

  void Report(ThreadState& thread);

  Session& session_;
  MisuseTable& table_;
  std::vector<Capture> open_;
  log::Event unclaimed_;  // A forbidden call that returned before any capture's beginning had.
};

}  // namespace gpuguard::preload
