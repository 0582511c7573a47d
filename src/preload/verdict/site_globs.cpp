#include "preload/verdict/site_globs.h"

#include <fnmatch.h>

#include "preload/verdict/names.h"

namespace gpuguard::preload {

bool SiteGlobs::Match(ThreadState& thread) {
  if (globs_.empty()) return false;
  const log::Site site = thread.event.site;
  std::unique_lock lock(mutex_);
  if (const auto known = known_.find(site); known != known_.end()) return known->second;
  lock.unlock();
  bool matches = false;
  for (const std::string& name : FrameNames(session_, thread)) {
    for (const std::string& glob : globs_) {
      matches = matches || glob == name || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
    }
  }
  lock.lock();
  return known_[site] = matches;
}

}  // namespace gpuguard::preload
