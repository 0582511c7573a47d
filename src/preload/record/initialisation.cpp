#include "preload/record/initialisation.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "base/clock.h"
#include "preload/stacks/native.h"
#include "preload/stacks/python.h"

namespace gpuguard::preload {
namespace {

struct Initialisation {
  pid_t pid = 0;
  uint32_t thread = 0;
  uint64_t time_ns = 0;
  std::string api;
  std::vector<uintptr_t> native;
  std::vector<LoadedModule> modules;
  std::vector<PythonFrame> python;

  const LoadedModule* ModuleOf(uintptr_t frame) const {
    for (const LoadedModule& module : modules) {
      if (module.begin < frame && frame <= module.end) return &module;
    }
    return nullptr;
  }
};

// Whole once it is published, so no lock is needed that a fork could leave held.
constinit std::array<std::atomic<const Initialisation*>, 2> initialisations{};

auto& Of(Vendor vendor) { return initialisations[static_cast<size_t>(vendor)]; }

log::Site Store(const Initialisation& first, log::HeapWriter& heap) {
  log::Site site;
  if (first.native.size() == log::kMaxFrames) site.native = log::kTruncated;
  if (first.python.size() == log::kMaxFrames) site.python = log::kTruncated;
  for (auto frame = first.native.rbegin(); frame != first.native.rend(); ++frame) {
    log::NativeRecord record{site.native, log::kNone, *frame};
    if (const LoadedModule* module = first.ModuleOf(*frame)) {
      const Module& file = module->file;
      record.module = heap.Add(log::ModuleRecord{
          heap.AddText(file.path), heap.AddText(file.build_id), file.file_size, file.modified_ns});
      record.offset -= module->bias;
    }
    site.native = heap.Add(record);
  }
  for (auto frame = first.python.rbegin(); frame != first.python.rend(); ++frame) {
    site.python = heap.Add(log::PythonRecord{site.python, heap.AddText(frame->file),
                                             heap.AddText(frame->function), frame->line});
  }
  return site;
}

}  // namespace

bool IsInitialised(Vendor vendor) noexcept { return Of(vendor) != nullptr; }

bool IsInherited(Vendor vendor) noexcept {
  const Initialisation* first = Of(vendor);
  return first != nullptr && first->pid != getpid();
}

void NoteInitialisation(const Call& call, std::string_view api) {
  if (IsInitialised(call.api->vendor)) return;
  auto first = std::make_unique<Initialisation>();
  first->pid = getpid();
  first->thread = static_cast<uint32_t>(syscall(SYS_gettid));
  first->time_ns = Now(CLOCK_REALTIME);
  first->api = api;
  first->python = stacks::PythonStack(log::kMaxFrames);
  first->native.resize(log::kMaxFrames);
  first->native.resize(stacks::CaptureNative(call.caller, first->native));
  // Now, since a library that probes for a GPU may be unloaded before the fork.
  for (const uintptr_t frame : first->native) {
    if (first->ModuleOf(frame) != nullptr) continue;
    if (auto module = ModuleAt(frame - 1)) first->modules.push_back(std::move(*module));
  }
  const Initialisation* none = nullptr;
  const Initialisation* made = first.release();
  if (!Of(call.api->vendor).compare_exchange_strong(none, made)) delete made;
}

log::Misuse ForkAfterInit(log::HeapWriter& heap, const log::Event& failed) {
  const Initialisation& first = *Of(failed.vendor);
  return {.kind = log::MisuseKind::kForkAfterInit,
          .initialiser_pid = first.pid,
          .cause = {.start_ns = first.time_ns,
                    .end_ns = first.time_ns,
                    .site = Store(first, heap),
                    .api = heap.AddText(first.api),
                    .thread = first.thread,
                    .flags = log::kReturned,
                    .vendor = failed.vendor},
          .reader = failed,
          .context = {}};
}

}  // namespace gpuguard::preload
