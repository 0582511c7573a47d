#pragma once

#include <mutex>

#include "preload/record/session.h"

namespace gpuguard::preload {

// While one lives, no other thread records a call or changes a table. Allocates nothing.
class Pause {
 public:
  explicit Pause(Session& session);
  // For a signal handler, which may have interrupted a thread that holds a lock.
  Pause(Session& session, uint64_t patience_ns);
  ~Pause();
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;

  // False if the patience ran out.
  bool complete() const { return ledger_ && waiting_for_ == nullptr; }

 private:
  std::unique_lock<std::mutex> order_;
  std::unique_lock<SpinLock> ledger_;
  log::ThreadBuffer* first_ = nullptr;
  log::ThreadBuffer* waiting_for_ = nullptr;
};

}  // namespace gpuguard::preload
