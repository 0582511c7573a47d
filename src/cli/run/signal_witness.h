#pragma once

#include <sys/types.h>

#include <cstdint>

namespace gpuguard::cli {

// Nothing tells a process whether a signal was sent to it alone, or to its whole process group or
// cgroup, as timeout, Slurm and systemd do. So an idle child keeps every signal blocked, and what
// is pending there went to all. It is `cat`, so that no search for gpuguard by name finds it.
class SignalWitness {
 public:
  // The caller has all signals blocked.
  SignalWitness() { Start(); }
  ~SignalWitness() { Stop(pid_, input_); }
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;

  bool is_present() const { return pid_ != 0; }
  // The signals since the last call, with bit 0 for signal 1. It waits for none. One that arrives
  // during a call may be in the next answer too.
  uint64_t Take();
  void NoteReaped(pid_t pid);

 private:
  void Start();
  static void Stop(pid_t pid, int input);

  pid_t pid_ = 0;
  int input_ = -1;  // It ends when this is closed, however we end.
};

}  // namespace gpuguard::cli
