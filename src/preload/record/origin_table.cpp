#include "preload/record/origin_table.h"

#include <cstdlib>
#include <new>

#include "base/clock.h"
#include "preload/record/host_thread.h"
#include "preload/stacks/mix.h"

namespace gpuguard::preload {
namespace {

using stacks::Mix;

// A node loses its origin once so many more have been made.
constexpr uint64_t kNodeSlots = uint64_t{1} << 18;
constexpr size_t kMostLayers = size_t{1} << 17;

// A program that keeps making modules must not keep us naming them. A read takes a microsecond or
// so, which makes this a second to begin with, and then a hundredth of the time.
constexpr uint64_t kFreeReads = 1'000'000;
constexpr uint64_t kNsForAnotherRead = 100'000;

uint64_t SlotOf(AutogradNode node) { return static_cast<uint64_t>(node) % kNodeSlots; }
uint64_t TagOf(AutogradNode node) { return static_cast<uint64_t>(node) / kNodeSlots & UINT32_MAX; }

bool IsInBackward() { return RunningNode() != AutogradNode::kNone; }

[[gnu::noinline]] uint64_t* MakeSlots(std::atomic<uint64_t*>& slots) {
  // By calloc, which touches no page.
  auto* made = static_cast<uint64_t*>(std::calloc(kNodeSlots, sizeof(uint64_t)));
  if (made == nullptr) throw std::bad_alloc();
  uint64_t* first = nullptr;
  if (slots.compare_exchange_strong(first, made)) return made;
  std::free(made);
  return first;
}

}  // namespace

void OriginTable::CompleteUnderPython(const PythonSite& site, uint64_t modules,
                                      ThreadState& thread) {
  log::Ref& python = thread.event.site.python;
  if (!IsInBackward()) {
    python = InForward(python, modules, thread.origins);
    // If no node has been seen to run, this PyTorch does not call the hook.
    const AutogradState state = autograd_state;
    if (state == AutogradState::kUnknownLayout ||
        (state == AutogradState::kUnseen && thread.runs_autograd.value_or(false) &&
         thread.event.op == Op::kLaunch)) [[unlikely]] {
      NoteUnknownLayout();
    }
  } else if (site.in_checkpoint || (modules != 0 && !site.in_backward)) {
    python = InForward(python, modules, thread.origins);
  } else {
    python = InBackward(python, ForwardOf(RunningNode()), thread.origins);
  }
}

void OriginTable::AddNode(AutogradNode node, const PythonSite& site, uint64_t modules,
                          ThreadState& thread) {
  // With create_graph, backward makes nodes of its own, for the same forward op.
  const bool by_backward = IsInBackward() && (site.stack == log::kNone || site.in_backward);
  const log::Ref origin =
      by_backward ? ForwardOf(RunningNode()) : InForward(site.stack, modules, thread.origins);
  uint64_t* slots = nodes_;
  if (slots == nullptr) slots = MakeSlots(nodes_);
  std::atomic_ref(slots[SlotOf(node)]).store(TagOf(node) << 32 | origin, std::memory_order_relaxed);
}

log::Ref OriginTable::ForwardOf(AutogradNode node) const {
  uint64_t* slots = nodes_;
  if (slots == nullptr) return log::kNone;
  const uint64_t word = std::atomic_ref(slots[SlotOf(node)]).load(std::memory_order_relaxed);
  return word >> 32 == TagOf(node) ? static_cast<log::Ref>(word) : log::kNone;
}

log::Ref OriginTable::InBackward(log::Ref stack, log::Ref forward, ThreadOrigins& thread) {
  if (forward < log::kFirstRef) return stack;
  const uint64_t key = Mix(stack, forward) | 1;
  if (const log::Ref* known = thread.records.Find(key)) return *known;
  return thread.records.Add(key, Store({.stack = stack, .forward = forward}));
}

log::Ref OriginTable::InForward(log::Ref stack, uint64_t modules, ThreadOrigins& thread) {
  if (modules != thread.modules || thread.renamings != renamings_) Enter(modules, thread);
  const auto [path, type] = thread.layer;
  const bool recomputed = IsInBackward();
  if (type == log::kNone && !recomputed) return stack;
  const uint64_t key = Mix(uint64_t{path} << 32 | type, uint64_t{stack} << 32 | recomputed) | 1;
  if (const log::Ref* known = thread.records.Find(key)) return *known;
  return thread.records.Add(
      key, Store({.stack = stack, .layer = path, .layer_type = type, .recomputed = recomputed}));
}

// Modules are known by their addresses, but a list of layers can be renumbered. That changes which
// module follows which, so a name is read again on each new route to it, and all are once one has
// changed.
void OriginTable::Enter(uint64_t modules, ThreadOrigins& thread) {
  thread.modules = modules;
  thread.renamings = renamings_;
  thread.route = thread.route << 16 ^ modules;
  thread.layer = {};
  if (modules == 0) return;
  const uint64_t key = Mix(thread.route, thread.renamings) | 1;
  if (const LayerNames* known = thread.layers.Find(key)) {
    thread.layer = *known;
  } else if (const std::optional<LayerNames> named = NameLayer(modules)) {
    thread.layer = thread.layers.Add(key, *named);
  }
}

[[gnu::noinline]] log::Ref OriginTable::Store(const log::OriginRecord& record) {
  const log::Ref origin = heap_.Add(record);
  return origin != log::kDropped ? origin : record.stack;
}

// Nothing if it has to wait.
[[gnu::noinline]] std::optional<OriginTable::LayerNames> OriginTable::NameLayer(uint64_t modules) {
  const NoCancellation no_cancellation;
  std::unique_lock lock(mutex_);
  named_ = true;
  const uint32_t collections = heap_.collections();
  if (std::exchange(collections_, collections) != collections || layers_.size() >= kMostLayers) {
    layers_.clear();
  }
  const uint64_t now_ns = Now(CLOCK_MONOTONIC);
  if (first_read_ns_ == 0) first_read_ns_ = now_ns;
  const auto known = layers_.find(modules);
  if (names_.reads() > kFreeReads + (now_ns - first_read_ns_) / kNsForAnotherRead) {
    if (known == layers_.end() || renamed_) return std::nullopt;
    return known->second;
  }
  const std::optional<stacks::Layer> layer =
      unreadable_ ? std::nullopt : names_.Innermost(IsInBackward());
  if (!layer) return LayerNames();
  if (layer->type.empty()) {
    unreadable_ = true;
    lock.unlock();
    notify_("cannot read PyTorch's modules by process_vm_readv; launches are shown with no layer");
    return LayerNames();
  }
  const LayerNames names{heap_.AddText(layer->path), heap_.AddText(layer->type)};
  if (known != layers_.end() && known->second != names) {
    renamed_ = true;
    ++renamings_;
  }
  return layers_[modules] = names;
}

[[gnu::noinline]] void OriginTable::NoteUnknownLayout() {
  if (noted_layout_ || noted_layout_.exchange(true)) return;
  const NoCancellation no_cancellation;
  notify_(
      "cannot follow the autograd nodes of this PyTorch; kernels in backward are shown with no "
      "forward line or layer");
}

}  // namespace gpuguard::preload
