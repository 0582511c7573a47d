#include "preload/record/pause.h"

#include "base/clock.h"

namespace gpuguard::preload {

Pause::Pause(Session& session)
    : order_(session.mutex),
      ledger_(session.ledger_mutex),
      first_(session.writer.ring().newest_buffer()) {
  for (log::ThreadBuffer* buffer = first_; buffer != nullptr; buffer = buffer->older) {
    buffer->lock.lock();
  }
}

Pause::Pause(Session& session, uint64_t patience_ns)
    : order_(session.mutex, std::defer_lock), ledger_(session.ledger_mutex, std::defer_lock) {
  const Deadline deadline(patience_ns);
  const auto take = [&deadline](auto& lock) {
    while (!lock.try_lock()) {
      if (!deadline.Pause()) return false;
    }
    return true;
  };
  if (!take(order_) || !take(ledger_)) return;
  waiting_for_ = first_ = session.writer.ring().newest_buffer();
  while (waiting_for_ != nullptr && take(waiting_for_->lock)) waiting_for_ = waiting_for_->older;
}

Pause::~Pause() {
  for (log::ThreadBuffer* buffer = first_; buffer != waiting_for_; buffer = buffer->older) {
    buffer->lock.unlock();
  }
}

}  // namespace gpuguard::preload
