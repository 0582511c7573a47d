#include "preload/record/origin_table.h"

#include <cstdlib>
#include <new>

#include "preload/record/host_thread.h"
#include "preload/stacks/mix.h"

namespace gpuguard::preload {
namespace {

using stacks::Mix;

// A node loses its origin once so many more have been made.
constexpr uint64_t kNodeSlots = uint64_t{1} << 18;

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
    python = InForward(python, modules, thread);
    // If no node has been seen to run, this PyTorch does not call the hook.
    const AutogradState state = autograd_state;
    if (state == AutogradState::kUnknownLayout ||
        (state == AutogradState::kUnseen && thread.runs_autograd.value_or(false) &&
         thread.event.op == Op::kLaunch)) [[unlikely]] {
      NoteUnknownLayout();
    }
  } else if (site.in_checkpoint || (modules != 0 && !site.in_backward)) {
    python = InForward(python, modules, thread);
  } else {
    python = InBackward(python, ForwardOf(RunningNode()), thread.origins);
  }
}

void OriginTable::AddNode(AutogradNode node, const PythonSite& site, uint64_t modules,
                          ThreadState& thread) {
  // With create_graph, backward makes nodes of its own, for the same forward op.
  const bool by_backward = IsInBackward() && (site.stack == log::kNone || site.in_backward);
  const log::Ref origin =
      by_backward ? ForwardOf(RunningNode()) : InForward(site.stack, modules, thread);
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

log::Ref OriginTable::InForward(log::Ref stack, uint64_t modules, ThreadState& thread) {
  auto& [layers, records] = thread.origins;
  const bool recomputed = IsInBackward();
  const NamedLayer* layer =
      modules != 0 ? &layers_.Find(modules, recomputed, thread.clock.Now(), layers) : nullptr;
  const log::Ref path = layer != nullptr ? layer->path : log::kNone;
  const log::Ref type = layer != nullptr ? layer->type : log::kNone;
  if (type == log::kNone && !recomputed) return stack;
  const uint64_t key = Mix(uint64_t{path} << 32 | type, uint64_t{stack} << 32 | recomputed) | 1;
  if (const log::Ref* known = records.Find(key)) return *known;
  return records.Add(
      key, Store({.stack = stack, .layer = path, .layer_type = type, .recomputed = recomputed}));
}

[[gnu::noinline]] log::Ref OriginTable::Store(const log::OriginRecord& record) {
  const log::Ref origin = heap_.Add(record);
  return origin != log::kDropped ? origin : record.stack;
}

[[gnu::noinline]] void OriginTable::NoteUnknownLayout() {
  if (noted_layout_ || noted_layout_.exchange(true)) return;
  const NoCancellation no_cancellation;
  notify_(
      "cannot follow the autograd nodes of this PyTorch; kernels in backward are shown with no "
      "forward line or layer");
}

}  // namespace gpuguard::preload
