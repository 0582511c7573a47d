#include "preload/policy/hang/watchdog.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <utility>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "preload/record/host_thread.h"
#include "preload/verdict/exit_on.h"
#include "preload/verdict/verdicts.h"

namespace gpuguard::preload {
namespace {

constexpr uint64_t kLongestPauseNs = 250'000'000;

// The thread inherits a full mask, so that no signal that is meant for the host ever reaches it.
int StartWithoutSignals(void* (*run)(void*), void* argument) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) return error;
  pthread_setname_np(thread, "gpuguard-hang");
  return pthread_detach(thread);
}

}  // namespace

Watchdog::Watchdog(Session& session, std::function<void()> each_round)
    : session_(session), each_round_(std::move(each_round)) {
  const Settings& settings = session.settings;
  if (settings.exit_on.hang && settings.hang_ns == 0) {
    session.Notice("GPUGUARD_EXIT_ON=hang does nothing without a limit, such as GPUGUARD_HANG=60s");
  }
  SetLimit(settings.hang_ns);
}

void Watchdog::SetLimit(uint64_t limit_ns) {
  {
    const std::lock_guard lock(session_.mutex);
    log::Publish(session_.waits.summary().limit_ns, limit_ns);
    // The wait has not ended merely because it no longer counts.
    if (!session_.waits.Watch(0, Now(CLOCK_REALTIME))) reported_ = false;
  }
  StartIfNeeded();
}

void Watchdog::AddThread(ThreadState& thread) {
  if (std::exchange(thread.waits.counted, true)) return;
  {
    const std::lock_guard lock(session_.mutex);
    ++threads_;
  }
  StartIfNeeded();
}

void Watchdog::RemoveThread(ThreadState& thread) {
  const std::lock_guard lock(session_.mutex);
  if (thread.waits.counted) --threads_;
}

void Watchdog::StartIfNeeded() {
  std::unique_lock lock(session_.mutex);
  uint64_t& limit_ns = session_.waits.summary().limit_ns;
  if (running_ || limit_ns == 0 || threads_ == 0) return;
  running_ = true;
  lock.unlock();
  const int error = StartWithoutSignals(
      [](void* self) -> void* {
        Shielded([self] { static_cast<Watchdog*>(self)->Run(); });
        return nullptr;
      },
      this);
  if (error == 0) return;
  lock.lock();
  running_ = false;
  log::Publish(limit_ns, 0);
  lock.unlock();
  session_.Notice(Cat("cannot start a thread for GPUGUARD_HANG: ", ErrorText(error),
                      "; gpuguard report can still show a hang"));
}

uint64_t Watchdog::NextPause() {
  const bool enabled = IsEnabled();
  const std::lock_guard lock(session_.mutex);
  const uint64_t limit_ns = session_.waits.summary().limit_ns;
  running_ = enabled && limit_ns != 0 && threads_ != 0;
  return running_ ? std::clamp<uint64_t>(limit_ns / 16, 1'000'000, kLongestPauseNs) : 0;
}

bool Watchdog::Watch(uint64_t elapsed_ns) {
  const std::lock_guard lock(session_.mutex);
  return session_.waits.Watch(elapsed_ns, Now(CLOCK_REALTIME));
}

void Watchdog::Run() {
  while (const uint64_t pause_ns = NextPause()) {
    const uint64_t before = Now(CLOCK_MONOTONIC);
    const timespec pause{0, static_cast<long>(pause_ns)};
    nanosleep(&pause, nullptr);
    const uint64_t elapsed_ns = Now(CLOCK_MONOTONIC) - before;
    // Whatever held this thread up, be it SIGSTOP, a debugger or a frozen container, held up the
    // others too. That time does not count, and a polling loop's silence during it means nothing.
    if (!IsEnabled()) continue;
    each_round_();
    if (Watch(std::min(elapsed_ns, 2 * pause_ns))) {
      if (!reported_) Report();
    } else if (elapsed_ns <= 2 * kLongestPauseNs) {
      Withdraw();
    }
  }
  if (IsEnabled()) Settle();
}

void Watchdog::Report() {
  // On ROCm, the program's threads stay in their calls while a fault's verdict is being made.
  if (session_.faulted && !session_.verdict_printed) return;
  const std::function<void()> print = FindHang(session_);
  if (!print) return;
  reported_ = true;
  const bool ending = session_.settings.exit_on.hang;
  const LastResort last_resort(ending);
  print();
  if (!ending) return;
  // A verdict can take seconds, and a process that has moved on meanwhile is spared.
  if (const Pause pause(session_); session_.waits.Watch(0, Now(CLOCK_REALTIME))) {
    EndProcess(session_, Ending::kHang, pause);
  }
  Withdraw();
}

void Watchdog::Withdraw() {
  if (!reported_.exchange(false)) return;
  {
    const std::lock_guard lock(session_.mutex);
    ++session_.waits.summary().outlasted;
  }
  session_.CopyLogToFolder(false);
  session_.output.Warn(Cat("the wait in pid ", session_.writer.header().pid,
                           " has ended after all, and is no longer on record as a hang"));
}

void Watchdog::Settle() {
  if (reported_ && !Watch(0)) Withdraw();
}

}  // namespace gpuguard::preload
