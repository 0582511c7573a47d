#include "model/races/detector.h"

#include <algorithm>

#include "base/text.h"

namespace gpuguard::races {
namespace {

// A write to the host up to this size may be a flag that the host polls.
constexpr uint64_t kLargestPolledWrite = 8;
constexpr size_t kMostCaptured = 65536;

bool IsCaptured(const log::Event& event) { return (event.flags & log::kCaptured) != 0; }

bool IsOnGpu(const Block* block) {
  return block != nullptr && !block->on_host() && block->record.memory != log::Memory::kManaged;
}

bool IsPolledWrite(const Touch& touch) {
  return touch.access == log::Access::kWrite && !IsOnGpu(touch.block) &&
         touch.reach <= kLargestPolledWrite;
}

Touch WholeOf(Block& block) {
  const log::Allocation& record = block.record;
  return {&block, record.address, record.bytes, record.bytes, log::Access::kWrite, 0, true};
}

}  // namespace

const Detector::Traits& Detector::TraitsOf(const Api& api) {
  const auto [known, fresh] = traits_.try_emplace(&api);
  const std::string_view name = api.name;
  if (fresh) {
    known->second = {
        .is_async = Contains(name, "Async"),
        .has_rows = ContainsAny(name, {"2D", "3D"}),
        .to_symbol = ContainsAny(name, {"ToSymbol", "ToArray", "toA"}),
        .from_symbol = ContainsAny(name, {"FromSymbol", "FromArray", "ArrayToArray", "Ato"}),
        .waits_for_value = ContainsAny(name, {"WaitValue", "BatchMemOp"}),
        .writes_value = Contains(name, "WriteValue"),
        .may_order = ContainsAny(name, {"Synchronize", "WaitEvent", "ElapsedTime"})};
  }
  return known->second;
}

std::optional<Lane> Detector::LaneOf(const log::Event& event) {
  if (event.stream == 0) return std::nullopt;
  // A pool need not be on its stream's device.
  return order_.Enter(event.stream, event.stream_type, event.op == Op::kAlloc ? -1 : event.device);
}

void Detector::Obscure(Lane lane) {
  order_.Obscure(lane);
  sources_.ForgetAll();
  memory_.NoteUnseenWrites();
}

Transfer Detector::TransferOf(const Call& call) {
  const Traits& traits = TraitsOf(*call.api);
  return {traits.to_symbol ? 0 : call.address, traits.from_symbol ? 0 : call.source,
          traits.has_rows ? std::min<uint64_t>(call.bytes, 1) : call.bytes,
          traits.has_rows ? 0 : call.bytes};
}

std::optional<Transfer> Detector::Captured(uint64_t sequence) const {
  const auto known = captured_.find(sequence);
  return known != captured_.end() ? std::optional(known->second) : std::nullopt;
}

void Detector::Capture(const Call& call, const log::Event& event) {
  if (event.op != Op::kCopy && event.op != Op::kSet) return;
  const Traits& traits = TraitsOf(*call.api);
  if (traits.waits_for_value || traits.writes_value || call.address == 0) return;
  if (captured_.size() == kMostCaptured) captured_.erase(captured_.begin());
  captured_.emplace(event.sequence, TransferOf(call));
}

void Detector::Allocate(const log::Event& event) {
  const bool mapped = event.op == Op::kMap;
  if (event.address == 0 || event.bytes == 0 || event.memory == log::Memory::kArray ||
      (event.memory == log::Memory::kPhysical && !mapped)) {
    return;
  }
  Block& block = memory_.Allocate({.address = event.address,
                                   .bytes = event.bytes,
                                   .sequence = event.sequence,
                                   .site = event.site,
                                   .device = event.device,
                                   .flags = event.flags,
                                   .memory = mapped ? log::Memory::kPhysical : event.memory,
                                   .vendor = event.vendor},
                                  mapped ? Block::Shape::kMapping : Block::Shape::kPlain);
  // The memory is there only once its stream has come so far.
  if (const std::optional<Lane> lane = LaneOf(event)) {
    effects_.touches = {WholeOf(block)};
    Apply({event, {}, order_.Submit(*lane)});
  }
}

// A free that is not on a stream waits for the GPU, though no vendor promises that of all.
void Detector::Free(const Call& call, const log::Event& event) {
  Block* block = memory_.Find(call.address);
  const std::optional<Lane> lane = call.has_stream ? LaneOf(event) : std::nullopt;
  if (!lane) {
    order_.AssumeAll();
    sources_.Settle(order_, event, races_);
  } else if (block != nullptr && block->record.address == call.address) {
    effects_.touches = {WholeOf(*block)};
    Apply({event, {}, order_.Submit(*lane)});
  }
  if (call.memory == log::Memory::kPhysical) return;
  memory_.Free(call.address, std::max<uint64_t>(call.bytes, 1));
}

void Detector::Apply(const Work& work) {
  if (effects_.signals) Obscure(work.mark.lane);
  for (const Touch& touch : effects_.touches) {
    if (touch.block->on_host() && touch.access != log::Access::kRead) {
      touch.block->writes = std::max(touch.block->writes, 1U);
      sources_.Forget(*touch.block);
    }
    if (!obscured()) memory_.Apply(touch, work, races_);
  }
  if (effects_.writes_unseen || obscured()) memory_.NoteUnseenWrites();
}

// A collective ends only once its peers have begun, and they may be this process's other GPUs.
void Detector::MeetCollective(Lane lane) {
  order_.WaitForAll(lane);
  if (only_device_ == -1) Obscure(lane);
}

void Detector::Run(const log::Event& event, const Launch& launch, Lane lane) {
  if (launch.kernel == nullptr) {
    effects_.writes_unseen = true;
  } else {
    if (launch.kernel->is_collective()) MeetCollective(lane);
    launch.kernel->Read(event, launch.arguments, memory_, effects_);
  }
  Apply({event, {}, order_.Submit(lane)});
}

void Detector::RunGraph(const log::Event& event, Replay* graph, Lane lane) {
  if (graph == nullptr || !graph->IsSelfContained()) return Obscure(lane);
  // The launches of one graph run one after another, whatever their streams.
  order_.WaitFor(event.address, lane);
  const Work launch{event, {}, order_.Submit(lane)};
  const size_t earlier_races = races_.size();
  std::vector<Replay::NodeTouch> touches;
  bool polled = false;
  for (uint32_t index = 0; index < graph->nodes.size(); ++index) {
    const Replay::Node& node = graph->nodes[index];
    const Work work = graph->WorkOf(index, launch);
    effects_.Clear();
    effects_.writes_unseen = !node.transfer && node.signature == nullptr;
    if (node.transfer) ReadTransfer(*node.transfer, memory_, effects_);
    if (node.signature != nullptr) {
      if (node.signature->is_collective()) MeetCollective(lane);
      node.signature->Read(work.event, node.node.arguments.bytes, memory_, effects_);
    }
    polled = polled || std::ranges::any_of(effects_.touches, IsPolledWrite);
    Apply(work);
    if (graph->checked) continue;
    for (const Touch& touch : effects_.touches) touches.emplace_back(touch, index);
  }
  // A later node may be what the earlier ones wait for.
  if (obscured()) {
    races_.resize(earlier_races);
  } else if (!std::exchange(graph->checked, true)) {
    graph->CheckBranches(std::move(touches), launch, races_);
  }
  order_.Record(event.address, lane);
  if (polled) order_.Assume(lane);
}

// Beyond what is promised, a copy is taken to block wherever either vendor says that it may.
void Detector::RunTransfer(const Call& call, const log::Event& event, Lane lane) {
  const Traits& traits = TraitsOf(*call.api);
  if (traits.waits_for_value || (traits.is_async && call.address == 0)) return Obscure(lane);
  const Transfer transfer = TransferOf(call);
  const bool is_set = event.op == Op::kSet;
  const Block* to = memory_.Find(transfer.to);
  const Block* from = memory_.Find(transfer.from);
  const bool to_gpu = IsOnGpu(to) || (to == nullptr && (call.to_gpu || traits.to_symbol));
  const bool from_gpu = is_set || IsOnGpu(from) || (from == nullptr && call.from_gpu);
  const bool on_cuda = event.vendor == Vendor::kCuda;
  // NVIDIA may wait for the stream to stage pageable memory, but not for the copy from there.
  const bool staged = traits.is_async && on_cuda && to_gpu && !from_gpu && from == nullptr;
  const bool blocks = !traits.is_async ? !(on_cuda && to_gpu && from_gpu)
                      : is_set         ? false
                                       : !((to_gpu && (from_gpu || from != nullptr || staged)) ||
                                   (from_gpu && to != nullptr));
  if (staged) order_.Assume(lane);

  // A value is written for another stream or the host to wait for, and so is no data.
  if (!traits.writes_value) ReadTransfer(transfer, memory_, effects_);
  effects_.writes_unseen = effects_.writes_unseen || traits.writes_value;
  const Work work{event, {}, order_.Submit(lane)};
  Apply(work);
  if (!traits.is_async && !is_set && from_gpu && !to_gpu && call.may_block) {
    order_.Synchronize(lane);
  } else if (blocks || traits.writes_value ||
             std::ranges::any_of(effects_.touches, IsPolledWrite)) {
    order_.Assume(lane);
  } else if (from != nullptr && from->on_host() && from->writes == 0 && transfer.span != 0 &&
             !obscured()) {
    sources_.Watch({effects_.touches[0], work}, races_);
  }
}

// These can take effect, and another thread act on that, before the call has returned.
void Detector::Begin(const Call& call, const log::Event& event) {
  if (IsCaptured(event)) return;
  effects_.Clear();
  if (event.op == Op::kFree || event.op == Op::kUnmap) {
    Free(call, event);
  } else if (event.op == Op::kEventSync) {
    order_.AssumeEvent(call.address);
  } else if (event.op == Op::kEventDestroy || call.edit == GraphEdit::kDestroyExec) {
    order_.Forget(call.address);
  } else if (event.op == Op::kContextEnd || event.op == Op::kContextRelease) {
    sources_.ForgetAll();
  } else if (call.callback != 0) {
    // It can block on anything, and tell the program anything.
    if (const std::optional<Lane> lane = LaneOf(event)) Obscure(*lane);
  } else if (event.op == Op::kCopy || event.op == Op::kSet) {
    if (const Block* to = memory_.Find(call.address)) sources_.Forget(*to);
  }
}

void Detector::EndOnStream(const Call& call, const log::Event& event, const Launch& launch,
                           Lane lane) {
  using enum Op;
  if (IsLaunch(event.op)) {
    only_device_ = only_device_.value_or(event.device) == event.device ? event.device : -1;
  }
  switch (event.op) {
    case kLaunch:
      Run(event, launch, lane);
      for (const Address side : call.side_events) {
        if (side != 0) order_.Record(side, lane);
      }
      if (call.more_side_events) Obscure(lane);
      return;
    case kGraphLaunch:
      return RunGraph(event, launch.graph, lane);
    case kCopy:
    case kSet:
      return RunTransfer(call, event, lane);
    case kStreamSync:
    case kStreamQuery:
      return order_.Synchronize(lane);
    case kEventRecord:
      return order_.Record(call.address, lane);
    case kEventWait:
      return order_.WaitFor(call.address, lane);
    case kStreamOther:
      return Obscure(lane);
    case kStreamDestroy:
      // HIP waits for the stream's work.
      if (event.vendor == Vendor::kHip) order_.Assume(lane);
      return;
    default:
      return;
  }
}

void Detector::EndOffStream(const Call& call, const log::Event& event) {
  using enum Op;
  switch (event.op) {
    case kDeviceSync:
      return order_.SynchronizeDevice(call.context != 0 ? -1 : event.device);
    case kEventSync:
    case kEventQuery:
      return order_.SynchronizeEvent(call.address);
    case kEventCreate:
      if (call.shared_event) order_.Share(event.address);
      return;
    case kStreamCreate:
      // HIP does not say so, but a stream with a mask waits for the null stream.
      if (event.stream != 0 && Contains(call.api->name, "CUMask")) {
        order_.Enter(event.stream, log::StreamType::kBlocking, event.device);
      }
      return;
    case kContextEnd:
      order_.SynchronizeDevice(event.device);
      return memory_.FreeDevice(event.device);
    case kOther:
      if (TraitsOf(*call.api).may_order) order_.AssumeAll();
      return;
    default:
      // Its stream is not known, so it may order anything.
      if (call.has_stream || IsWork(event.op) || event.op == kEventRecord ||
          event.op == kContextRelease) {
        order_.AssumeAll();
        memory_.NoteUnseenWrites();
      }
  }
}

void Detector::End(const Call& call, const log::Event& event, const Launch& launch) {
  using enum Op;
  if (event.op == kGraph || IsCaptured(event)) {
    for (const Address side : call.side_events) {
      if (side != 0) order_.Share(side);
    }
    return Capture(call, event);
  }
  effects_.Clear();
  if (event.op == kAlloc || event.op == kMap) return Allocate(event);
  if (event.op == kFree || event.op == kCaptureBegin || event.op == kCaptureEnd) return;
  if (const std::optional<Lane> lane = event.op != kStreamCreate ? LaneOf(event) : std::nullopt) {
    EndOnStream(call, event, launch, *lane);
  } else {
    EndOffStream(call, event);
  }
  if (event.op != kLaunch) sources_.Settle(order_, event, races_);
}

}  // namespace gpuguard::races
