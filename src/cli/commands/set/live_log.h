#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "log/live.h"
#include "log/reader.h"

namespace gpuguard::cli {

// The log of a running process, opened to post changes in it. Every failure is a log::ReadError.
class LiveLog {
 public:
  explicit LiveLog(const std::string& path);

  // The same for every way to the file.
  std::pair<uint64_t, uint64_t> identity() const { return identity_; }
  // As it stands now.
  log::Snapshot Read(log::Parts parts) const { return log::ReadFile(path_, parts); }

  // Keeps other commands out, until Unlock.
  void Lock();
  void Post(std::span<const log::Assignment> assignments);
  void Unlock();
  // What has become of the changes that were posted here. Later ones may have pushed some out.
  std::vector<log::SettingChange> Posted() const;

 private:
  bool SetLock(short type) const;

  std::string path_;
  Descriptor file_;
  std::pair<uint64_t, uint64_t> identity_;
  std::shared_ptr<void> mapping_;
  log::LiveSection live_;
  uint64_t first_ = 0;
  uint64_t last_ = 0;
};

}  // namespace gpuguard::cli
