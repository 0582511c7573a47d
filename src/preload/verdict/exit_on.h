#pragma once

#include <mutex>

#include "preload/record/pause.h"
#include "preload/record/session.h"

// GPUGUARD_EXIT_ON: ends a process that can do no more GPU work, so that it gets restarted.
namespace gpuguard::preload {

// The exit statuses, which docs/production.md promises.
enum class Ending { kFault = 86, kHang = 87 };

// Make one before the verdict. Should a full pipe or a dead file server hold that up, the kernel
// kills the process a minute later, unless this is gone by then.
class LastResort {
 public:
  explicit LastResort(bool wanted);
  ~LastResort();
  LastResort(const LastResort&) = delete;
  LastResort& operator=(const LastResort&) = delete;

 private:
  int timer_ = -1;
};

// Runs no exit handlers: they would call the very driver that is stuck or has lost its context.
// The pause lasts, so that no thread changes the record in the last moment.
[[noreturn]] void EndProcess(Session& session, Ending why, const Pause& pause);

}  // namespace gpuguard::preload
