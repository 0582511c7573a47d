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
  ~SignalWitness() { Stop(); }
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;

  // To be asked once for each signal that arrives. False if there is no witness.
  bool AlsoGot(int signal);
  void NoteReaped(pid_t pid);

 private:
  void Start();
  void Stop();
  uint64_t Pending() const;

  pid_t pid_ = 0;
  int input_ = -1;  // It ends when this is closed, however we end.
  uint64_t seen_ = 0;
};

}  // namespace gpuguard::cli
