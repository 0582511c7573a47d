#include "cli/run/log_saver.h"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <system_error>

#include "base/clock.h"
#include "log/copies.h"

namespace gpuguard::cli {
namespace {

constexpr std::chrono::seconds kPause(1);
// A job that outlives this has ignored the signal.
constexpr uint64_t kLongestGraceNs = 600'000'000'000;
constexpr uint64_t kForever = UINT64_MAX;

bool AsksToEnd(int signal) {
  return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT ||
         signal == SIGXCPU;
}

}  // namespace

void LogSaver::Start() try {
  thread_ = std::jthread([this](const std::stop_token& stop) { Watch(stop); });
} catch (const std::system_error&) {
  // The job is running, and SaveAll still saves its logs.
}

void LogSaver::NoteSignal(int signal) {
  if (!AsksToEnd(signal)) return;
  const std::lock_guard lock(mutex_);
  end_signal_ = signal;
  signalled_ns_ = Now(CLOCK_MONOTONIC);
  changed_.notify_one();
}

void LogSaver::SaveAll() {
  thread_ = {};
  Save(true, end_signal_);
}

void LogSaver::Watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  for (int known = 0;;) {
    changed_.wait_for(lock, stop, kPause, [&] { return known == 0 && end_signal_ != 0; });
    if (stop.stop_requested()) return;
    if (Now(CLOCK_MONOTONIC) - signalled_ns_ > kLongestGraceNs) end_signal_ = 0;
    known = end_signal_;
    lock.unlock();
    Save(known != 0, known);
    lock.lock();
  }
}

void LogSaver::Save(bool live_too, int end_signal) {
  for (const diagnose::ManifestEntry& entry : read_manifest_()) {
    if (entry.path == entry.live_path) continue;
    uint64_t& saved_until_ns = saved_until_ns_[entry.path];
    if (saved_until_ns == kForever) continue;
    const std::optional<log::Glance> live = log::GlanceAt(entry.live_path);
    if (!live) {
      if (access(entry.live_path.c_str(), F_OK) != 0) saved_until_ns = kForever;
      continue;
    }
    const uint64_t last_ns = live->identity.last_ns;
    if (live->locked && (!live_too || last_ns == saved_until_ns)) continue;
    try {
      const auto copy = log::UpdateCopy(entry.path, entry.live_path, end_signal);
      if (copy) saved_until_ns = copy == log::Copy::kFinal ? kForever : last_ns;
      if (copy == log::Copy::kFinal && live->unlocked) unlink(entry.live_path.c_str());
    } catch (const std::exception&) {
      // Its process has just exited and removed it; or else the verdict will say what is wrong.
      continue;
    }
  }
}

}  // namespace gpuguard::cli
