#include "preload/record/layer_table.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/clock.h"
#include "preload/record/host_thread.h"
#include "preload/stacks/mix.h"

namespace gpuguard::preload {
namespace {

constexpr size_t kMostLayers = size_t{1} << 17;
constexpr size_t kLongestRoute = 64;
constexpr uint64_t kRoundsUntilSteady = 256;
// Experts run in no fixed order, so each takes a check of its own. This holds those to about 1%.
constexpr uint64_t kNsForAnotherCheck = 250'000;

// A program that keeps making modules must not keep us naming them. A read takes a microsecond or
// so, which makes this a second to begin with, and then a hundredth of the time.
constexpr uint64_t kFreeReads = 1'000'000;
constexpr uint64_t kNsForAnotherRead = 100'000;

uint64_t KeyOf(uint64_t modules, bool in_backward) { return in_backward ? ~modules | 1 : modules; }

// Models that are not on the stack can share a module. The `first` to be named has the plain key.
uint64_t KeyInModel(uint64_t key, const NamedLayer& first) {
  if (first.lineage == nullptr) return key;
  const stacks::PythonPointer model = first.lineage->ModelNow();
  if (model == first.lineage->model) return key;
  return stacks::Mix(key, reinterpret_cast<uintptr_t>(model)) | 1;
}

// Marks those whose names are still right, up to the first that is not.
void CheckNames(std::span<const uint64_t> keys, ThreadLayers& thread) {
  ++thread.checks;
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
  if (round - named_round >= kRoundsUntilSteady && now_ns - round_ns < span_ns) return;
  BeginRound(now_ns);
}

void ThreadLayers::BeginRound(uint64_t now_ns) {
  if (!route.empty()) EndRoute();
  first = 0;
  span_ns = std::max(kShortestSpanNs, std::exchange(checks, 0) * kNsForAnotherCheck);
  ++round;
  round_ns = now_ns;
}

void ThreadLayers::EndRoute() {
  const std::vector<uint64_t>* before = routes.Find(route[0]);
  if (before == nullptr || *before != route) routes.Add(route[0], route);
  route.clear();
}

const NamedLayer& LayerTable::Find(uint64_t modules, bool in_backward, uint64_t now_ns,
                                   ThreadLayers& thread) {
  const uint64_t plain_key = KeyOf(modules, in_backward);
  const ThreadLayers::Known* known = thread.known.Find(plain_key);
  const uint64_t key = known != nullptr ? KeyInModel(plain_key, known->named) : plain_key;
  if (key != plain_key) known = thread.known.Find(key);
  if (thread.left || (key == thread.first && key != thread.route.back())) thread.Return(now_ns);
  if (known != nullptr && known->entered == thread.round &&
      now_ns - known->entered_ns > thread.span_ns) {
    thread.BeginRound(now_ns);
  }
  if (known == nullptr || known->entered != thread.round) {
    Enter(key, modules, in_backward, thread);
    known = thread.known.Find(key);
    known->entered = thread.round;
    known->entered_ns = now_ns;
  }
  if (known->named.lineage != nullptr) known->named.lineage->NoteForward();
  return known->named;
}

[[gnu::noinline]] void LayerTable::Enter(uint64_t key, uint64_t modules, bool in_backward,
                                         ThreadLayers& thread) {
  if (thread.route.empty()) thread.first = key;
  if (thread.route.size() == kLongestRoute) thread.EndRoute();
  thread.route.push_back(key);
  const ThreadLayers::Known* known = thread.known.Find(key);
  if (known != nullptr && known->named.lineage != nullptr) {
    // Only from the start of a route: in a mixture of experts, most of an old one is of no use.
    const auto* route = thread.route.size() == 1 ? thread.routes.Find(key) : nullptr;
    if (known->checked != thread.round) {
      CheckNames(route != nullptr ? std::span(*route) : std::span<const uint64_t>(&key, 1), thread);
    }
    const stacks::Lineage& lineage = *known->named.lineage;
    if (known->checked == thread.round && lineage.ModelNow() == lineage.model) return;
  }
  NamedLayer named = Name(modules, in_backward);
  // A new layer after known ones is no new model, but a branch that is seldom taken.
  const bool is_news = known != nullptr
                           ? known->named.path != named.path || known->named.type != named.type
                           : thread.checks == 0;
  if (is_news) thread.named_round = thread.round;
  thread.known.Add(key, {std::move(named), thread.round});
}

[[gnu::noinline]] NamedLayer LayerTable::Name(uint64_t modules, bool in_backward) {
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
  uint64_t key = KeyOf(modules, in_backward);
  if (const auto first = layers_.find(key); first != layers_.end()) {
    key = KeyInModel(key, first->second);
  }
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
