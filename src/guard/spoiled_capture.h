#pragma once

#include <vector>

#include "guard/mistake_table.h"

namespace gpuguard::guard {

// Ties the error of a spoiled capture to the call that spoiled it, on whichever thread.
class CaptureWatch {
 public:
  CaptureWatch(Session& session, MistakeTable& table) : session_(session), table_(table) {}

  static bool Matters(log::Op op) {
    return op == log::Op::kCaptureBegin || op == log::Op::kCaptureEnd ||
           op == log::Op::kStreamDestroy;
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
    log::Mistake* record = nullptr;
    bool reported = false;
  };

  // These are called under the session's lock.
  void Begin(const log::Event& event);
  Capture* Find(const ThreadState& thread);
  void NoteForbiddenCall(const ThreadState& thread);
  void Blame(Capture& capture, const log::Event& call, Claim claim);
  static log::Mistake RecordOf(const Capture& capture);

  void Report(ThreadState& thread);

  Session& session_;
  MistakeTable& table_;
  std::vector<Capture> open_;
  log::Event unclaimed_;  // A forbidden call that returned before any capture's beginning had.
};

}  // namespace gpuguard::guard
