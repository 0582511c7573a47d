#pragma once

#include <sys/types.h>

#include <csignal>

namespace gpuguard::cli {

inline bool IsStopSignal(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

// Passes signals on to the job, in order, unless it has got them too.
//
// No siginfo says whether a signal was sent to one process, or to a whole process group or cgroup
// as timeout, Slurm and systemd do. So the sending is left to a child in the same group, which
// skips the signals that it has received itself. A group of the job's own would not do: it would
// escape a SIGKILL to ours, lose the terminal, and get a cgroup's signals twice.
class SignalRelay {
 public:
  // The caller has all signals blocked, and only one thread.
  explicit SignalRelay(pid_t job);
  ~SignalRelay();
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;

  void PassOn(const siginfo_t& info) const;

 private:
  pid_t job_;
  pid_t sender_ = 0;
  int pipe_ = -1;
};

}  // namespace gpuguard::cli
