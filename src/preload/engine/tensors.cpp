#include "preload/engine/tensors.h"

#include <cstdlib>

#include "base/loader.h"
#include "preload/engine/process.h"
#include "preload/policy/oom/tensor_failures.h"
#include "preload/stacks/python.h"
#include "preload/stacks/python_interpreter.h"

namespace gpuguard::preload {
namespace {

ThreadState& CaughtUpThread(Engine& engine) {
  const ThreadLocals& locals = Locals();
  ThreadState& thread =
      locals.state != nullptr && locals.owner == &engine ? *locals.state : ThisThread(engine);
  if (thread.collections != engine.session.writer.heap().collections() ||
      thread.unloads != UnloadCount()) {
    engine.session.sites.CatchUp(thread);
  }
  return thread;
}

[[gnu::noinline]] void CaptureBothStacks(Session& session, const stacks::Origin& origin,
                                         ThreadState& thread) {
  session.sites.Capture({.caller = origin.caller, .frame = origin.frame, .base = origin.base},
                        thread);
}

// Python frees every tensor on its way out, and the log is to show what was held until then.
bool PythonIsEnding() {
  const stacks::PythonInterpreter* python = stacks::FindPython();
  return python != nullptr && python->layout != nullptr && python->is_finalizing() != 0;
}

uint64_t CurrentLayer() {
  uint64_t modules = 0;
  stacks::PythonFingerprint(SIZE_MAX, &modules);
  return modules;
}

[[gnu::noinline]] void NoteGivingUp(Session& session, TensorLedger::Result why) {
  const NoCancellation no_cancellation;
  session.Notice(why == TensorLedger::Result::kTooMany
                     ? "there are too many tensors to follow, so memory is shown by PyTorch's "
                       "segments; raise GPUGUARD_LOG_SIZE"
                     : "what this PyTorch reports of its tensors does not add up, so memory is "
                       "shown by its segments");
}

void Follow(Engine& engine, const TensorChange& change, const stacks::Origin& origin) {
  Session& session = engine.session;
  session.tensors.Expect(change.address);
  ThreadState& thread = CaughtUpThread(engine);
  log::Event& event = thread.event;
  event.op = Op::kOther;
  event.flags = 0;
  event.site = {};
  // Beneath Python, PyTorch's native frames would cost most, and say nothing.
  session.sites.CapturePythonAlone(thread);
  const bool has_frames = event.site.python != log::kNone && event.flags == 0;
  if (!has_frames && PythonIsEnding()) return;
  if (event.site.python == log::kNone) CaptureBothStacks(session, origin, thread);
  const auto flags =
      static_cast<uint16_t>(event.flags | (session.order.HasCapture() ? log::kCaptured : 0));

  log::Allocation block;
  std::unique_lock lock(session.ledger_mutex);
  const TensorLedger::Result result =
      session.tensors.Record(change, {event.site, flags, CurrentLayer}, block);
  lock.unlock();
  if (result == TensorLedger::Result::kIgnored) return;
  if (result != TensorLedger::Result::kFollowed) {
    if (engine.races.on()) engine.races.OnTensorsLost();
    return NoteGivingUp(session, result);
  }
  if (!engine.races.on()) return;
  if (!change.freed) return engine.races.OnTensorMade(block);
  engine.races.OnTensorFreed({.block = block,
                              .sequence = session.writer.newest_call(),
                              .site = event.site,
                              .flags = flags});
}

void TellAtExit(int status, void* /*argument*/) {
  Engine* engine = RunningEngine();
  if (engine == nullptr || !IsEnabled()) return;
  Shielded([=] { engine->tensor_failures.AtExit(ThisThread(*engine), status); });
}

}  // namespace

void OnTensor(const TensorChange& change, const stacks::Origin& origin) noexcept {
  if (!IsEnabled()) return;
  ShieldedButCancellable([&] {
    if (Engine* engine = RunningEngine()) Follow(*engine, change, origin);
  });
}

void OnTensorRefused(uint64_t bytes, int16_t device, const stacks::Origin& origin) noexcept {
  if (!IsEnabled()) return;
  Shielded([&] {
    Engine* engine = RunningEngine();
    if (engine == nullptr) return;
    ThreadState& thread = CaughtUpThread(*engine);
    const Vendor vendor = thread.event.vendor;
    thread.event = {.bytes = bytes, .site = {}, .device = device, .vendor = vendor};
    CaptureBothStacks(engine->session, origin, thread);
    if (engine->tensor_failures.Add(thread)) on_exit(TellAtExit, nullptr);
  });
}

}  // namespace gpuguard::preload
