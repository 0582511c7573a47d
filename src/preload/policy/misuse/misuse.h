#pragma once

#include <array>
#include <atomic>

#include "preload/policy/misuse/misuse_table.h"
#include "preload/policy/misuse/spoiled_capture.h"

namespace gpuguard::preload {

// The policy for errors that mislead. It only observes. Thread-safe.
class MisusePolicy {
 public:
  explicit MisusePolicy(Session& session)
      : session_(session), table_(session), captures_(session, table_) {}

  // Before a fault gets its verdict, which needs the GPU's UUID.
  bool HasMetGpu(const log::Event& event) const {
    const uint64_t met = met_gpus_[static_cast<size_t>(event.vendor)];
    return event.device >= 0 && event.device < 64 && (met >> event.device & 1) != 0;
  }
  void AfterCall(const Call& call, ThreadState& thread);
  void AfterErrorText(ThreadState& thread, int status);
  // Before the libraries end, and again after them, when the exit status is known.
  void AtExit(ThreadState& thread, bool known_to_succeed);

 private:
  void MeetGpu(const Call& call, const log::Event& event);
  void FailInChild(ThreadState& thread);

  Session& session_;
  MisuseTable table_;
  CaptureWatch captures_;
  // By vendor.
  std::array<std::atomic<uint64_t>, 2> met_gpus_{};
  std::array<log::Misuse*, 2> forks_{};  // Under the session's lock.
};

}  // namespace gpuguard::preload
