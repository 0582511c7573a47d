// PyTorch's autograd: a node is made in forward, a backward pass begins, and the node runs.

#include "preload/record/autograd.h"

#include <unwind.h>

#include <atomic>
#include <cstdint>

#include "hooks/library.h"
#include "hooks/pytorch/real.h"
#include "log/shared_memory.h"
#include "preload/record/host_thread.h"

namespace gpuguard::hooks {
namespace {

using preload::AutogradNode;
using preload::AutogradState;

// No node that has been seen made has a higher thread or number.
constinit uint64_t highest_maker = 0;
constinit uint64_t highest_number = 0;

// Each thread numbers its nodes from 0.
AutogradNode NodeOf(uint64_t maker, uint64_t number) {
  return AutogradNode{maker * 0x9e3779b97f4a7c15 + number};
}

// RecordFunction::currentThreadId(), which the node is about to ask for too; 0 if there is none.
uint64_t ThisMaker(const void* autograd) {
  static constinit std::atomic<void*> ask = nullptr;
  [[gnu::tls_model("initial-exec")]] static constinit thread_local uint64_t maker = 0;
  if (maker != 0) return maker;
  if (ask == nullptr) {
    void* found = LookupBeside(autograd, "_ZN2at14RecordFunction15currentThreadIdEv");
    uint64_t (*none)() = [] { return uint64_t{0}; };
    ask = found != nullptr ? found : reinterpret_cast<void*>(none);
  }
  maker = reinterpret_cast<uint64_t (*)()>(ask.load())();
  log::RaiseTo(highest_maker, maker);
  return maker;
}

// A node's number follows its base class. Up to 2.11 that is enable_shared_from_this, and then it
// is intrusive_ptr_target, which is a word shorter and has this function.
size_t PlaceOfNumber(const void* autograd) {
  static constinit std::atomic<size_t> word = 0;
  if (word == 0) {
    const char* name = "_ZN5torch8autograd4Node17release_resourcesEv";
    word = LookupBeside(autograd, name) != nullptr ? 2 : 3;
  }
  return word;
}

// One node that cannot have been made shows that the layout is another, and none is read again.
AutogradNode IdentifyNode(const uint64_t* node, const void* autograd) {
  constexpr size_t kFromNumberToMaker = 3;
  AutogradState state = preload::autograd_state;
  if (state == AutogradState::kUnknownLayout) return AutogradNode::kNone;
  const uint64_t* fields = node + PlaceOfNumber(autograd);
  const uint64_t number = fields[0];
  const uint64_t maker = fields[kFromNumberToMaker];
  // That of AccumulateGrad, which no op made; and the one with which programs make a node run
  // first.
  const bool numbered = number != UINT64_MAX && number != INT32_MAX;
  if (numbered && (maker == 0 || maker > log::Acquire(highest_maker) ||
                   number > log::Acquire(highest_number))) {
    preload::autograd_state = AutogradState::kUnknownLayout;
    return AutogradNode::kNone;
  }
  if (state == AutogradState::kUnseen) {
    preload::autograd_state.compare_exchange_strong(state, AutogradState::kFollowed);
  }
  return numbered ? NodeOf(maker, number) : AutogradNode::kNone;
}

}  // namespace

// A node may throw. A cleanup would need the host's unwinder, but a personality routine is simply
// called by it, as the exception leaves the frame.
extern "C" [[gnu::used, gnu::visibility("hidden")]] _Unwind_Reason_Code gpuguard_hook_node_throws(
    int /*version*/, _Unwind_Action actions, uint64_t /*class*/, void* /*exception*/,
    void* /*context*/) {
  if ((actions & _UA_CLEANUP_PHASE) != 0) preload::RunningNode() = AutogradNode::kNone;
  return _URC_CONTINUE_UNWIND;
}

PYTORCH_HOOK(uint64_t, NextNodeNumber, "_ZN2at15sequence_number17get_and_incrementEv", ()) {
  const auto real = PYTORCH_REAL(NextNodeNumber);
  const uint64_t number = real();
  if (!preload::IsEnabled()) return number;
  // Rounded up, so that threads seldom write to it.
  log::RaiseTo(highest_number, number | 0xff);
  if (const uint64_t maker = ThisMaker(reinterpret_cast<void*>(real))) {
    preload::OnAutogradNode(NodeOf(maker, number));
  }
  return number;
}

// Each pass calls this first, on the thread that has called backward().
PYTORCH_HOOK(void, BeginBackward, "_ZN5torch8autograd6Engine30initialize_device_threads_poolEv",
             (void* engine)) {
  if (preload::IsEnabled()) preload::OnBackwardPass();
  PYTORCH_REAL(BeginBackward)(engine);
}

// Nodes nest, as when a checkpoint calls backward().
PYTORCH_HOOK(
    void, EvaluateNode,
    "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4Node"
    "ERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE",
    (void* engine, void* task, const uint64_t* node, void* inputs, void* queue)) {
  asm(".cfi_personality 0x1b, gpuguard_hook_node_throws");  // By a 4-byte relative address.
  const auto real = PYTORCH_REAL(EvaluateNode);
  const AutogradNode outer = preload::RunningNode();
  if (preload::IsEnabled())
    preload::RunningNode() = IdentifyNode(node, reinterpret_cast<void*>(real));
  real(engine, task, node, inputs, queue);
  preload::RunningNode() = outer;
}

}  // namespace gpuguard::hooks
