#pragma once

#include "preload/record/thread_state.h"

namespace gpuguard::preload {

// What other policies need of sync mode.
class StreamWaiter {
 public:
  // Whether it waits for `thread.event`.
  virtual bool Chooses(const ThreadState& thread) const = 0;
  // False if the stream did not drain in time, or cannot be asked.
  virtual bool WaitFor(const Call& call, ThreadState& thread, uint32_t id) = 0;

 protected:
  ~StreamWaiter() = default;
};

}  // namespace gpuguard::preload
