#include "cli/run/signal_relay.h"

#include <unistd.h>

#include <bit>

#include "base/clock.h"

namespace gpuguard::cli {
namespace {

// A cgroup's processes are signalled one by one.
constexpr uint64_t kPatienceNs = 50'000'000;
constexpr timespec kTick{0, 2'000'000};

// The kernel sends these to a whole process group. A hang-up may go to the session's leader alone.
bool IsFromTerminal(const siginfo_t& info) {
  const int signal = info.si_signo;
  return info.si_code == SI_KERNEL &&
         (signal == SIGINT || signal == SIGQUIT || signal == SIGWINCH || IsStopSignal(signal));
}

}  // namespace

std::vector<int> SignalRelay::Receive() {
  sigset_t wanted;
  sigfillset(&wanted);
  const bool idle = held_.empty() && awaited_.empty() && !witness_is_new_;
  const uint64_t before_ns = Now(CLOCK_MONOTONIC);
  std::vector<int> signals;
  siginfo_t info{};
  constexpr timespec kAtOnce{};
  for (const timespec* wait = idle ? nullptr : &kTick; sigtimedwait(&wanted, &info, wait) > 0;
       wait = &kAtOnce) {
    sigdelset(&wanted, info.si_signo);
    signals.push_back(info.si_signo);
    if (info.si_signo != SIGCHLD) Hold(info);
  }
  std::erase_if(awaited_, [&](const auto& signal) { return signal.second < before_ns; });
  return signals;
}

void SignalRelay::Hold(const siginfo_t& info) {
  const bool witnessed = awaited_.erase(info.si_signo) != 0;
  held_.push_back({info.si_signo, Now(CLOCK_MONOTONIC) + kPatienceNs, witnessed,
                   IsFromTerminal(info), info.si_code <= 0 && info.si_pid == job_});
}

void SignalRelay::PassOnThoseDue() {
  if (held_.empty() && !witness_is_new_) return;
  const uint64_t now_ns = Now(CLOCK_MONOTONIC);
  const uint64_t witnessed = witness_.Take();
  witness_is_new_ = witnessed != 0;
  uint64_t unmatched = witnessed;
  for (Held& held : held_) {
    const uint64_t bit = uint64_t{1} << (held.signal - 1);
    held.witnessed = held.witnessed || (witnessed & bit) != 0;
    unmatched &= ~bit;
  }
  for (; unmatched != 0; unmatched &= unmatched - 1) {
    awaited_[std::countr_zero(unmatched) + 1] = now_ns + kPatienceNs;
  }

  const bool shares_group = getpgid(job_) == getpgrp();
  for (; !held_.empty(); held_.pop_front()) {
    const Held& held = held_.front();
    if (!held.witnessed && witness_.is_present() && now_ns < held.due_ns) break;
    // A stop signal discards our pending SIGCONT, and the witness's copy then stands for the next.
    const bool job_has_it =
        (held.witnessed || held.from_terminal) && shares_group && held.signal != SIGCONT;
    if (!job_has_it && !held.from_job) kill(job_, held.signal);
  }
}

}  // namespace gpuguard::cli
