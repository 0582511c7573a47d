#include "preload/record/layer_table.h"

#include <optional>
#include <span>

#include "base/clock.h"
#include "preload/record/host_thread.h"

namespace gpuguard::preload {
namespace {

constexpr size_t kMostLayers = size_t{1} << 17;
constexpr size_t kLongestRoute = 64;
constexpr uint64_t kRoundsUntilSteady = 256;

// A program that keeps making modules must not keep us naming them. A read takes a microsecond or
// so, which makes this a second to begin with, and then a hundredth of the time.
constexpr uint64_t kFreeReads = 1'000'000;
constexpr uint64_t kNsForAnotherRead = 100'000;

// Marks those whose names are still right, up to the first that is not.
void CheckNames(std::span<const uint64_t> keys, ThreadLayers& thread) {
  thread.check.Clear();
  thread.in_check.clear();
  const stacks::Lineage* previous = nullptr;
  for (const uint64_t key : keys) {
    const ThreadLayers::Known* known = thread.known.Find(key);
    if (known == nullptr || known->named.lineage == nullptr || known->checked == thread.round) {
      continue;
    }
    known->named.lineage->AddTo(thread.check, previous);
    previous = known->named.lineage.get();
    thread.in_check.emplace_back(known, thread.check.words());
  }
  const size_t holding = thread.check.Run();
  for (const auto& [known, end] : thread.in_check) {
    if (end <= holding) known->checked = thread.round;
  }
}

}  // namespace

void ThreadLayers::Return(uint64_t now_ns) {
  left = false;
  if (round - named_round >= kRoundsUntilSteady && now_ns - round_ns < kLongestRoundNs) return;
  if (!route.empty()) EndRoute();
  ++round;
  round_ns = now_ns;
}

void ThreadLayers::EndRoute() {
  const std::vector<uint64_t>* before = routes.Find(route[0]);
  if (before == nullptr || *before != route) routes.Add(route[0], route);
  route.clear();
}

[[gnu::noinline]] const ThreadLayers::Known& LayerTable::Enter(uint64_t key,
                                                               const ThreadLayers::Known* known,
                                                               bool in_backward,
                                                               ThreadLayers& thread) {
  if (known != nullptr && known->checked != thread.round) {
    const std::vector<uint64_t>* route = thread.routes.Find(key);
    CheckNames(route != nullptr ? std::span(*route) : std::span<const uint64_t>(&key, 1), thread);
  }
  if (known == nullptr || known->checked != thread.round || !known->named.lineage->HasSameModel()) {
    NamedLayer named = Name(key, in_backward);
    if (known == nullptr || known->named.path != named.path || known->named.type != named.type) {
      thread.named_round = thread.round;
    }
    known = &thread.known.Add(key, {std::move(named), thread.round});
  }
  known->entered = thread.round;
  if (thread.route.size() == kLongestRoute) thread.EndRoute();
  thread.route.push_back(key);
  return *known;
}

[[gnu::noinline]] NamedLayer LayerTable::Name(uint64_t key, bool in_backward) {
  const NoCancellation no_cancellation;
  std::unique_lock lock(mutex_);
  if (unreadable_) return {};
  const uint32_t collections = heap_.collections();
  if (std::exchange(collections_, collections) != collections || layers_.size() >= kMostLayers) {
    layers_.clear();
  }
  const uint64_t now_ns = Now(CLOCK_MONOTONIC);
  if (first_read_ns_ == 0) first_read_ns_ = now_ns;
  const bool may_read =
      names_.reads() <= kFreeReads + (now_ns - first_read_ns_) / kNsForAnotherRead;
  if (const auto known = layers_.find(key); known != layers_.end()) {
    if (names_.Confirm(known->second.lineage, may_read)) return known->second;
  }
  std::optional<stacks::Layer> layer = may_read ? names_.Innermost(in_backward) : std::nullopt;
  if (!layer) return {};
  if (layer->type.empty() || !stacks::TrailCheck::IsPossible()) {
    unreadable_ = true;
    lock.unlock();
    notify_(
        "cannot read PyTorch's modules by process_vm_readv and process_vm_writev; launches are "
        "shown with no layer");
    return {};
  }
  return layers_[key] = {heap_.AddText(layer->path), heap_.AddText(layer->type),
                         std::make_shared<const stacks::Lineage>(std::move(layer->lineage))};
}

}  // namespace gpuguard::preload
