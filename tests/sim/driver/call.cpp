#include "tests/sim/driver/call.h"

#include <pthread.h>

#include <mutex>

#include "tests/sim/driver/context.h"
#include "tests/sim/model/options.h"
#include "tests/sim/model/pace.h"

namespace gpuguard::sim {
namespace {

struct Refusal {
  CUresult code;
};

enum class Phase { kLoaded, kReady, kForked };

std::mutex driver_mutex;
std::atomic<Phase> phase = Phase::kLoaded;
std::atomic<uint64_t> last_id;
thread_local bool in_host_function = false;

}  // namespace

void Refuse(CUresult code) { throw Refusal{code}; }

CUresult Enter(const char* name, Needs needs, CUresult (*run)(const void*), const void* body) {
  Trace(name);
  if (in_host_function) Fail("%s was called from a host function", name);
  // Checked before the lock, which a forked child may have inherited in any state.
  if (phase != Phase::kReady) return CUDA_ERROR_NOT_INITIALIZED;
  CUresult result = CUDA_SUCCESS;
  Jitter();
  try {
    const std::lock_guard lock(driver_mutex);
    if (needs == Needs::kHealthyContext) RepeatReportedFault();
    result = run(body);
  } catch (const Refusal& refusal) {
    result = refusal.code;
  }
  Jitter();
  return result;
}

Unlocked::Unlocked() { driver_mutex.unlock(); }
Unlocked::~Unlocked() { driver_mutex.lock(); }

InHostFunction::InHostFunction() { in_host_function = true; }
InHostFunction::~InHostFunction() { in_host_function = false; }

uint64_t NextId() { return ++last_id; }

uint64_t ThisThread() {
  thread_local const uint64_t id = NextId();
  return id;
}

extern "C" CUresult cuInit(unsigned flags) {
  Trace(__func__);
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (GetOptions().devices == 0) return CUDA_ERROR_NO_DEVICE;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    pthread_atfork(nullptr, nullptr, [] { phase = Phase::kForked; });
    phase = Phase::kReady;
  });
  return phase == Phase::kReady ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

}  // namespace gpuguard::sim
