#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>

#include "preload/record/session.h"

namespace gpuguard::preload {

// Chooses calls by the file, line, function or library of any of their frames.
class SiteGlobs {
 public:
  SiteGlobs(Session& session, std::span<const std::string> globs)
      : session_(session), globs_(globs) {}

  // Of `thread.event`. False if there is no glob.
  bool Match(ThreadState& thread);

 private:
  Session& session_;
  std::span<const std::string> globs_;
  std::mutex mutex_;
  std::map<log::Site, bool> known_;
};

}  // namespace gpuguard::preload
