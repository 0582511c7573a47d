// The runtime's own thread, which calls a handler when its signal meets a condition.
#include <hsa/hsa_ext_amd.h>

#include <list>
#include <mutex>
#include <thread>

#include "tests/sim/hsa/signals.h"

namespace gpuguard::sim::hsa {
namespace {

struct Handler {
  hsa_signal_t signal;
  hsa_signal_condition_t condition;
  hsa_signal_value_t operand;
  hsa_amd_signal_handler function;
  void* data;
};

class HandlerThread {
 public:
  HandlerThread() {
    std::thread([this] { WaitUntil([this] { return Serve(); }); }).detach();
  }

  void Add(const Handler& handler) {
    const std::lock_guard lock(mutex_);
    added_.push_back(handler);
    WakeWaiters();
  }

 private:
  // Holds no lock while a handler runs, since that may add another.
  bool Serve() {
    {
      const std::lock_guard lock(mutex_);
      waiting_.splice(waiting_.end(), added_);
    }
    waiting_.remove_if([](const Handler& handler) {
      const hsa_signal_value_t value = Load(handler.signal);
      if (!Satisfies(value, handler.condition, handler.operand)) return false;
      const bool keep = handler.function(value, handler.data);
      return !keep;
    });
    return false;
  }

  std::mutex mutex_;
  std::list<Handler> added_;
  std::list<Handler> waiting_;
};

}  // namespace

extern "C" hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal,
                                                     hsa_signal_condition_t condition,
                                                     hsa_signal_value_t operand,
                                                     hsa_amd_signal_handler function, void* data) {
  if (signal.handle == 0) return HSA_STATUS_ERROR_INVALID_SIGNAL;
  if (function == nullptr) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  static auto& thread = *new HandlerThread;
  thread.Add({signal, condition, operand, function, data});
  return HSA_STATUS_SUCCESS;
}

}  // namespace gpuguard::sim::hsa
