#include "tests/sim/model/executor.h"

#include <dlfcn.h>
#include <pthread.h>
#include <ucontext.h>

#include <chrono>
#include <csetjmp>
#include <memory>
#include <thread>

#include "tests/sim/model/breaks.h"

namespace gpuguard::sim {
namespace {

constexpr size_t kFiberStackBytes = 64 << 10;
constexpr uint64_t kAccessesBetweenPauses = 1 << 16;

Range RangeOf(const void* begin, size_t size) {
  return {reinterpret_cast<uintptr_t>(begin), reinterpret_cast<uintptr_t>(begin) + size};
}

Range ThisStack() {
  pthread_attr_t attributes;
  void* begin = nullptr;
  size_t size = 0;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstack(&attributes, &begin, &size);
  pthread_attr_destroy(&attributes);
  return RangeOf(begin, size);
}

uint64_t Volume(Extent extent) { return uint64_t{extent.x} * extent.y * extent.z; }

Extent IndexIn(Extent extent, uint64_t number) {
  return {static_cast<unsigned>(number % extent.x),
          static_cast<unsigned>(number / extent.x % extent.y),
          static_cast<unsigned>(number / extent.x / extent.y)};
}

// Threads run on the caller's stack until one of them reaches a barrier. Only then do the block's
// other threads get fibers, which that thread resumes in turn at each of its barriers.
class Executor final : public TwinHost {
 public:
  Executor(const Twin& twin, const TwinEntry& entry, std::span<const Parameter> parameters,
           const Launch& launch, const std::atomic<bool>& stop)
      : twin_(twin), entry_(entry), launch_(launch), stop_(stop), state_(*twin.table->state()) {
    for (const Parameter& parameter : parameters) {
      arguments_.push_back(&launch.arguments.at(parameter.offset));
    }
    void* shared = nullptr;
    dlinfo(twin.handle, RTLD_DI_TLS_DATA, &shared);
    shared_ = RangeOf(shared, twin.thread_local_bytes);
    state_ = {.host = this,
              .grid = launch.grid,
              .block = launch.block,
              .block_index = {},
              .thread_index = {}};
  }

  Outcome Run() {
    running = this;
    if (setjmp(exit_) == 0) RunGrid();
    return outcome_;
  }

  void Access(uintptr_t address, size_t size) override {
    if (++accesses_ % kAccessesBetweenPauses == 0) Pause();
    const Range& stack = fiber_ != nullptr ? fiber_->range : stack_;
    if (stack.Holds(address, size) || shared_.Holds(address, size)) return;
    if (twin_.image.Holds(address, size) || size == 0) return;
    if (const uint64_t version = TableVersion(); version != version_) {
      version_ = version;
      recent_ = {};
    }
    if (!recent_.Holds(address, size)) recent_ = Reachable(launch_.device, address);
    if (recent_.Holds(address, size)) return;
    if (!recent_.Holds(address, 1)) Raise(Fault::kIllegalAddress, address);
    // Mappings of virtual memory can adjoin.
    Access(recent_.end, address + size - recent_.end);
  }

  void Read(uintptr_t address, size_t size) override {
    reading_ = true;
    Access(address, size);
    reading_ = false;
  }

  void Complain(const char* line) override { outcome_.message = line; }

  void Barrier() override {
    if (fiber_ != nullptr) {
      swapcontext(&fiber_->context, &scheduler_);
      return;
    }
    while (next_thread_ < Volume(launch_.block)) AddFiber();
    ResumeFibers();
  }

  // Lets a spinning kernel be stopped, and keeps it from starving the host.
  void Pause() override {
    if (stop_ || Broken(Break::kEarlyFinish)) Raise(Fault::kNone, 0);
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }

  [[noreturn]] void Raise(Fault fault, uintptr_t address) override {
    outcome_.fault = fault;
    outcome_.address = address;
    outcome_.was_read = reading_;
    ended_ = true;
    if (fiber_ != nullptr) setcontext(&scheduler_);
    std::longjmp(exit_, 1);
  }

 private:
  struct Fiber {
    ucontext_t context;
    Range range;
    Extent index;
    bool done = false;
    char stack[kFiberStackBytes];
  };

  void RunGrid() {
    for (uint64_t block = 0; block < Volume(launch_.grid) && !stop_; ++block) {
      state_.block_index = IndexIn(launch_.grid, block);
      for (next_thread_ = 0; next_thread_ < Volume(launch_.block);) {
        state_.thread_index = IndexIn(launch_.block, next_thread_++);
        entry_.invoke(arguments_.data());
      }
      while (!fibers_.empty()) ResumeFibers();
    }
  }

  static void FiberMain() {
    running->entry_.invoke(running->arguments_.data());
    running->fiber_->done = true;
  }

  void AddFiber() {
    Fiber& fiber = *fibers_.emplace_back(new Fiber);
    fiber.range = RangeOf(fiber.stack, sizeof fiber.stack);
    fiber.index = IndexIn(launch_.block, next_thread_++);
    getcontext(&fiber.context);
    fiber.context.uc_stack = {.ss_sp = fiber.stack, .ss_flags = 0, .ss_size = sizeof fiber.stack};
    fiber.context.uc_link = &scheduler_;
    makecontext(&fiber.context, FiberMain, 0);
  }

  void ResumeFibers() {
    const Extent own_index = state_.thread_index;
    for (const auto& fiber : fibers_) {
      fiber_ = fiber.get();
      state_.thread_index = fiber->index;
      swapcontext(&scheduler_, &fiber->context);
      fiber_ = nullptr;
      if (ended_) std::longjmp(exit_, 1);
    }
    state_.thread_index = own_index;
    std::erase_if(fibers_, [](const auto& fiber) { return fiber->done; });
  }

  static inline thread_local Executor* running = nullptr;

  const Twin& twin_;
  const TwinEntry& entry_;
  const Launch& launch_;
  const std::atomic<bool>& stop_;
  TwinState& state_;
  std::vector<const void*> arguments_;

  Range stack_ = ThisStack();
  Range shared_;
  Range recent_;
  uint64_t version_ = 0;
  uint64_t accesses_ = 0;

  uint64_t next_thread_ = 0;
  std::vector<std::unique_ptr<Fiber>> fibers_;
  Fiber* fiber_ = nullptr;
  ucontext_t scheduler_{};
  std::jmp_buf exit_{};
  bool reading_ = false;
  bool ended_ = false;
  Outcome outcome_;
};

}  // namespace

Outcome Execute(const Twin& twin, const TwinEntry& entry, std::span<const Parameter> parameters,
                const Launch& launch, const std::atomic<bool>& stop) {
  return std::make_unique<Executor>(twin, entry, parameters, launch, stop)->Run();
}

}  // namespace gpuguard::sim
