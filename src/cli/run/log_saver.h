#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "analysis/diagnose/manifest.h"

namespace gpuguard::cli {

// Brings the local live logs of a job to their folder on a network, before a scheduler kills the
// job and clears its temporary folder. It has a thread, so that a slow server delays no signal.
class LogSaver {
 public:
  using ReadManifest = std::function<std::vector<diagnose::ManifestEntry>()>;

  explicit LogSaver(ReadManifest read_manifest) : read_manifest_(std::move(read_manifest)) {}

  // From now on, the log of a process that has died is saved within a second or so. The caller has
  // all signals blocked.
  void Start();
  // If this asks the job to end, live logs are saved too, for as long as a grace period may last.
  void NoteSignal(int signal);
  // Ends the thread, and saves what has changed, live or not.
  void SaveAll();
  // For after SaveAll.
  bool job_was_told_to_end() const { return end_signal_ != 0; }

 private:
  void Watch(const std::stop_token& stop);
  void Save(bool live_too, int end_signal);

  ReadManifest read_manifest_;
  std::map<std::string, uint64_t> saved_until_ns_;  // By path. Only one thread saves at a time.

  std::mutex mutex_;  // Guards the next two.
  int end_signal_ = 0;
  uint64_t signalled_ns_ = 0;
  std::condition_variable_any changed_;
  std::jthread thread_;
};

}  // namespace gpuguard::cli
