#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "cli/run/signal_witness.h"

namespace gpuguard::cli {

inline bool IsStopSignal(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

// Passes signals on to the job, in order, unless it has got them too. Each is held for a moment to
// find that out, but they all wait side by side, so that none delays another.
class SignalRelay {
 public:
  // The caller has all signals blocked.
  explicit SignalRelay(pid_t job) : job_(job) {}

  // Waits for signals, or for the time to look at those that are held. Returns one of each number
  // that is pending, so that a stream of a low one cannot keep the others out.
  std::vector<int> Receive();
  void PassOnThoseDue();
  bool holds_any() const { return !held_.empty(); }
  void NoteReaped(pid_t pid) { witness_.NoteReaped(pid); }

 private:
  struct Held {
    int signal;
    uint64_t due_ns;
    bool witnessed;
    bool from_terminal;
    bool from_job;
  };

  void Hold(const siginfo_t& info);

  pid_t job_;
  SignalWitness witness_;
  std::deque<Held> held_;
  // The signals that the witness has got before us, and until when ours may follow.
  std::map<int, uint64_t> awaited_;
  bool witness_is_new_ = false;
};

}  // namespace gpuguard::cli
