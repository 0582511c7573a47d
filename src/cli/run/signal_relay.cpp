#include "cli/run/signal_relay.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "base/clock.h"
#include "base/descriptor.h"
#include "cli/subprocess.h"

namespace gpuguard::cli {
namespace {

// How far apart two processes may get the same signal: a cgroup's are signalled one by one.
constexpr uint64_t kSkewNs = 50'000'000;

struct Received {
  int signal;
  int from_job;
  uint64_t time_ns;
};

bool ArrivesHereToo(const Received& received) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, received.signal);
  const uint64_t age_ns = Now(CLOCK_MONOTONIC) - received.time_ns;
  const timespec left{0, static_cast<long>(kSkewNs - std::min(kSkewNs, age_ns))};
  return sigtimedwait(&only, nullptr, &left) > 0;
}

// Otherwise `pkill gpuguard` would pass for a signal to the whole group.
void Rename() {
  constexpr std::string_view kName = "signal-relay";
  const size_t size = ReadStart("/proc/self/cmdline", SIZE_MAX).size();
  std::memset(program_invocation_name, 0, size);
  if (size > kName.size()) kName.copy(program_invocation_name, kName.size());
  prctl(PR_SET_NAME, kName.data());
}

void SendOn(int pipe, pid_t job) {
  // `timeout` signals its child and then its group, which the job would take as one signal.
  std::array<uint64_t, NSIG> merges_until_ns{};
  for (Received next{}; read(pipe, &next, sizeof next) == sizeof next;) {
    if (next.signal == SIGCONT) {
      // Always sent, since a stop signal discards one that is pending. It undoes the stop signals
      // that the job has got meanwhile, so our own copies of those are discarded too.
      kill(job, SIGCONT);
      raise(SIGCONT);
      continue;
    }
    const bool to_all = ArrivesHereToo(next);
    const bool merges = next.signal < SIGRTMIN && !IsStopSignal(next.signal);
    if (to_all && merges) merges_until_ns[next.signal] = next.time_ns + kSkewNs;
    const bool job_has_it =
        (to_all || next.time_ns < merges_until_ns[next.signal]) && getpgid(job) == getpgrp();
    if (!job_has_it && next.from_job == 0) kill(job, next.signal);
  }
}

}  // namespace

SignalRelay::SignalRelay(pid_t job) : job_(job) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const Descriptor read_end(ends[0]);
  pipe_ = ends[1];
  try {
    sender_ = Fork([&] {
      Rename();
      SendOn(read_end.get(), job);
    });
  } catch (const std::system_error&) {
    // The job is running, and PassOn still sends it every signal.
  }
}

SignalRelay::~SignalRelay() {
  close(pipe_);
  if (sender_ == 0 || waitpid(sender_, nullptr, WNOHANG) != 0) return;
  kill(sender_, SIGKILL);
  waitpid(sender_, nullptr, 0);
}

void SignalRelay::PassOn(const siginfo_t& info) const {
  const Received received{info.si_signo, info.si_code <= 0 && info.si_pid == job_,
                          Now(CLOCK_MONOTONIC)};
  if (WriteAll(pipe_, {reinterpret_cast<const char*>(&received), sizeof received}) != 0) {
    if (received.from_job == 0) kill(job_, info.si_signo);
  } else if (info.si_signo == SIGCONT) {
    kill(sender_, SIGCONT);  // SIGSTOP to the group stops it too.
  }
}

}  // namespace gpuguard::cli
