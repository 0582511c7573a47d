#include "preload/record/site_table.h"

#include <algorithm>

#include "base/dynamic_section.h"
#include "base/loader.h"
#include "base/text.h"
#include "log/secrets.h"
#include "preload/record/host_thread.h"
#include "preload/stacks/python.h"

namespace gpuguard::preload {
namespace {

constexpr size_t kMostRemembered = size_t{1} << 17;

uint64_t HashOf(std::span<const uintptr_t> frames) {
  uint64_t hash = frames.size();
  for (const uintptr_t frame : frames) {
    hash = (hash ^ frame) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  }
  return hash;
}

bool StartsBackward(const PythonFrame& frame) {
  return Contains(frame.file, "torch/autograd/") &&
         (frame.function == "_engine_run_backward" || frame.function == "backward" ||
          frame.function == "grad");
}

bool IsInCheckpoint(std::span<const PythonFrame> frames) {
  return std::any_of(
      frames.begin(), std::ranges::find_if(frames, StartsBackward),
      [](const auto& frame) { return frame.file.ends_with("torch/utils/checkpoint.py"); });
}

// On the autograd thread, a compiled region has frames of its own, which say less than the line of
// backward() does.
bool IsCompiledBackward(std::span<const PythonFrame> frames) {
  const auto is_generated = [](const PythonFrame& frame) { return IsInductorsFile(frame.file); };
  return RunningNode() != AutogradNode::kNone && std::ranges::any_of(frames, is_generated) &&
         std::ranges::all_of(frames, [&](const PythonFrame& frame) {
           return is_generated(frame) || frame.file == "<string>" ||
                  ContainsAny(frame.file, {"-packages/torch/", "-packages/triton/"});
         });
}

log::Ref StoreFrame(log::HeapWriter& heap, const PythonFrame& frame, log::Ref outer) {
  constexpr size_t kLongestLine = 200;
  std::string body(log::BytesIn(log::PythonRecord{outer, heap.AddText(frame.file),
                                                  heap.AddText(frame.function), frame.line}));
  if (frame.is_wrapper || frame.cell != 0) {
    body += log::BytesIn(log::PythonNotes{frame.cell, frame.is_wrapper});
    body += Shorten(log::RedactSource(Trim(frame.source)), kLongestLine);
  }
  return heap.Add(log::PythonRecord::kKind, body);
}

// PyTorch names these threads only from 2.4 on, and a host may rename them; their roots tell.
bool IsAutogradThread(std::span<const uintptr_t> frames) {
  return std::ranges::any_of(frames.last(std::min<size_t>(frames.size(), 8)), [](uintptr_t frame) {
    // Not dladdr, which waits for any dlopen, whose constructors may be waiting for this thread.
    const auto object = ObjectAt(frame - 1);
    return object && Contains(DynamicSection(object->bias, object->Dynamic()).FunctionAt(frame - 1),
                              "autograd6Engine11thread_init");
  });
}

template <class Map>
void Remember(Map& map, uint64_t key, typename Map::mapped_type value) {
  if (map.size() >= kMostRemembered) map.clear();
  map[key] = value;
}

}  // namespace

log::NativeRecord SiteTable::Locate(uintptr_t address, log::Ref outer) {
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [loaded, record] : modules_) {
      if (loaded.begin < address && address <= loaded.end) {
        return {outer, record, address - loaded.bias};
      }
    }
  }
  const auto loaded = ModuleAt(address - 1);
  if (!loaded) return {outer, log::kNone, address};
  const Module& file = loaded->file;
  const log::Ref record = heap_.Add(log::ModuleRecord{
      heap_.AddText(file.path), heap_.AddText(file.build_id), file.file_size, file.modified_ns});
  const std::lock_guard lock(mutex_);
  modules_.push_back({*loaded, record});
  return {outer, record, address - loaded->bias};
}

log::Ref SiteTable::StoreNative(std::span<const uintptr_t> frames) {
  const uint64_t hash = HashOf(frames);
  {
    const std::lock_guard lock(mutex_);
    DropStale();
    if (const auto known = native_.find(hash); known != native_.end()) return known->second;
  }
  log::Ref stack = frames.size() > log::kMaxFrames ? log::kTruncated : log::kNone;
  frames = frames.first(std::min(frames.size(), log::kMaxFrames));
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    stack = heap_.Add(Locate(*frame, stack));
  }
  const std::lock_guard lock(mutex_);
  if (stack != log::kDropped) Remember(native_, hash, stack);
  return stack;
}

PythonSite SiteTable::StorePython() {
  std::vector<PythonFrame> frames = stacks::PythonStack(log::kMaxFrames + 1);
  if (IsCompiledBackward(frames)) return {};
  PythonSite site{frames.size() > log::kMaxFrames ? log::kTruncated : log::kNone,
                  !frames.empty() && StartsBackward(frames[0]), IsInCheckpoint(frames)};
  frames.resize(std::min(frames.size(), log::kMaxFrames));
  notebook_.AddCells(frames);
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    site.stack = StoreFrame(heap_, *frame, site.stack);
  }
  return site;
}

[[gnu::noinline]] const PythonSite& SiteTable::FindPython(uint64_t fingerprint,
                                                          ThreadState& thread) {
  const NoCancellation no_cancellation;
  std::unique_lock lock(mutex_);
  DropStale();
  if (const auto known = python_.find(fingerprint); known != python_.end()) {
    return thread.python_sites.Add(fingerprint, known->second);
  }
  lock.unlock();
  const PythonSite site = StorePython();
  lock.lock();
  Remember(python_, fingerprint, site);
  return thread.python_sites.Add(fingerprint, site);
}

void SiteTable::DropStale() {
  const uint32_t collections = heap_.collections();
  const uint32_t unloads = UnloadCount();
  const bool collected = std::exchange(collections_, collections) != collections;
  if (std::exchange(unloads_, unloads) != unloads || collected) {
    modules_.clear();
    native_.clear();
  }
  if (collected) python_.clear();
}

void SiteTable::CatchUp(ThreadState& thread) {
  const uint32_t collections = heap_.collections();
  const uint32_t unloads = UnloadCount();
  const bool collected = std::exchange(thread.collections, collections) != collections;
  if (std::exchange(thread.unloads, unloads) != unloads || collected) thread.native_sites.Clear();
  if (!collected) return;
  thread.python_sites.Clear();
  thread.origins = {};
  thread.api_names.Clear();
  thread.traced_sites.clear();
}

void SiteTable::SetBackward(ThreadState& thread, log::Ref stack) {
  const std::lock_guard lock(mutex_);
  if (thread.backward != log::kNone) passes_.erase(passes_.find(thread.backward));
  thread.backward = log::kNone;
  if (stack != log::kNone) passes_.insert(stack);
  thread.backward = stack;
  // The last one stands: a hook in Python makes its thread's pass look finished when it is not.
  if (passes_.empty()) return;
  backward_ = *passes_.begin() == *passes_.rbegin() ? *passes_.begin() : log::kNone;
}

[[gnu::flatten]] void SiteTable::CaptureForward(AutogradNode node, ThreadState& thread) {
  if (thread.collections != heap_.collections()) CatchUp(thread);
  uint64_t modules = 0;
  const PythonSite site = CapturePython(thread, modules);
  origins_.AddNode(node, site, modules, thread);
}

void SiteTable::WatchForBackward(ThreadState& thread) {
  CatchUp(thread);
  const PythonSite site = CapturePython(thread);
  NoteBackward(site, thread);
  if (!site.in_backward && !RulesOutBackward(thread))
    thread.starts_no_backward.Add(stacks::PythonFingerprint(1), true);
}

[[gnu::noinline]] log::Ref SiteTable::CaptureNative(const Call& call, ThreadState& thread) {
  const NoCancellation no_cancellation;
  const stacks::Origin origin{call.frame, call.base, call.caller};
  const std::span<const uintptr_t> frames = thread.Unwind(call);
  log::Ref stack = StoreNative(frames);
  // Storing an outer frame may have reclaimed the record of an inner one's module.
  if (stack == log::kDropped) stack = StoreNative(frames);
  if (!thread.runs_autograd) thread.runs_autograd = IsAutogradThread(frames);
  // A call of our own has no frame.
  if (call.frame != 0) {
    thread.native_sites.Remember(origin, frames, frames.size() > log::kMaxFrames, stack);
  }
  return stack;
}

}  // namespace gpuguard::preload
