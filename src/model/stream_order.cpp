#include "model/stream_order.h"

#include <algorithm>

#include "log/shared_memory.h"

namespace gpuguard {
namespace {

using enum log::StreamType;

bool IsDefault(log::StreamType type) { return type == kLegacy || type == kPerThread; }

void Raise(VectorClock& covered, uint32_t id, uint64_t ordinal) {
  const auto same = std::ranges::lower_bound(covered, id, {}, &VectorClock::value_type::first);
  if (same == covered.end() || same->first != id) {
    covered.emplace(same, id, ordinal);
  } else {
    same->second = std::max(same->second, ordinal);
  }
}

}  // namespace

ContextId StreamOrder::Identify(Vendor vendor, Context context) {
  if (context.handle == 0) return 0;
  const auto [known, fresh] = contexts_.try_emplace({vendor, context.handle});
  if (fresh) known->second = {++last_context_, context.device};
  if (context.device >= 0) known->second.device = context.device;
  return known->second.id;
}

const StreamOrder::Contexts::value_type* StreamOrder::FindContext(ContextId context) const {
  const auto found =
      std::ranges::find(contexts_, context, [](const auto& entry) { return entry.second.id; });
  return found != contexts_.end() ? &*found : nullptr;
}

void StreamOrder::DefineContext(Vendor vendor, Context context, NewContext kind,
                                ContextId original) {
  ++generation_;
  if (kind != NewContext::kAlias) {
    contexts_[{vendor, context.handle}] = {++last_context_, context.device, kind};
  } else if (const auto* known =
                 FindContext(original != 0 ? original : PrimaryContext(vendor, context.device))) {
    KnownContext same = known->second;
    // Only a green context is converted, so it is one though its making was missed.
    if (original != 0) same.kind = NewContext::kGreen;
    contexts_[{vendor, context.handle}] = same;
  }
}

void StreamOrder::ForgetGreenContext(ContextId context) {
  ++generation_;
  std::erase_if(contexts_, [context](const auto& entry) {
    return entry.second.id == context && entry.second.kind == NewContext::kGreen;
  });
}

StreamOrder::Key StreamOrder::KeyOf(const StreamState& stream) {
  return {stream.record->vendor, stream.record->handle, IsDefault(stream.type) ? stream.context : 0,
          stream.thread};
}

StreamState* StreamOrder::Add(Vendor vendor, Address handle, StreamState state) {
  if (streams_.size() >= std::min(retire_at_, table_.size())) RetireIdleStreams();
  if (streams_.size() == table_.size()) {
    ++section_.dropped;
    return nullptr;
  }
  do {
    ++last_id_;
  } while (last_id_ == 0 || table_[last_id_ % table_.size()].id != 0);
  const auto* owner = FindContext(state.owner);
  state.green = owner != nullptr && owner->second.kind == NewContext::kGreen;
  state.record = &table_[last_id_ % table_.size()];
  *state.record = {.handle = handle, .id = last_id_, .vendor = vendor};
  StreamState& stream = streams_[last_id_] = std::move(state);
  log::Publish(section_.used, streams_.size());
  ids_[KeyOf(stream)] = last_id_;
  // Nothing is documented of a green context's default stream and its other streams.
  if ((IsDefault(stream.type) || stream.type == kBlocking) && !stream.green) {
    ordered_.push_back(&stream);
  }
  return &stream;
}

StreamState* StreamOrder::Use(Vendor vendor, Address handle, ContextId context, int device,
                              uint64_t thread) {
  const log::StreamType type = handle == kLegacyStream      ? kLegacy
                               : handle == kPerThreadStream ? kPerThread
                                                            : kUnknown;
  if (IsDefault(type) && context == 0) return nullptr;
  // A stream whose creation we missed may belong to any context.
  if (!IsDefault(type)) context = 0;
  if (type != kPerThread) thread = 0;
  const auto known = ids_.find({vendor, handle, context, thread});
  if (known == ids_.end()) {
    return Add(
        vendor, handle,
        {.type = type, .context = context, .device = device, .owner = context, .thread = thread});
  }
  StreamState& stream = streams_.at(known->second);
  stream.reachable = true;
  return &stream;
}

StreamState* StreamOrder::Create(Vendor vendor, Address handle, log::StreamType type,
                                 ContextId context, int device) {
  if (const auto stale = ids_.find({vendor, handle, 0, 0}); stale != ids_.end()) {
    Destroy(streams_.at(stale->second));
  }
  return Add(vendor, handle,
             {.type = type,
              .context = type == kUnknown ? 0 : context,
              .device = device,
              .owner = context});
}

StreamState* StreamOrder::Find(uint32_t id) {
  const auto found = streams_.find(id);
  return found != streams_.end() ? &found->second : nullptr;
}

void StreamOrder::Forget(StreamState& stream) {
  ++generation_;
  const auto known = ids_.find(KeyOf(stream));
  if (known != ids_.end() && known->second == stream.id()) ids_.erase(known);
  std::erase(ordered_, &stream);
}

void StreamOrder::Destroy(StreamState& stream) {
  Forget(stream);
  stream.destroyed = true;
  stream.reachable = false;
  if (stream.began_capture) EndCapture(stream.capture);
  stream.capture = 0;
}

// A per-thread stream is simply made again if its thread is still alive.
void StreamOrder::RetireIdleStreams() {
  for (auto entry = streams_.begin(); entry != streams_.end();) {
    StreamState& stream = entry->second;
    if ((stream.destroyed || stream.type == kPerThread) && stream.idle() && stream.in_flight == 0 &&
        stream.capture == 0) {
      Forget(stream);
      log::Publish(section_.used, streams_.size() - 1);
      log::Fence();
      *stream.record = {};
      entry = streams_.erase(entry);
    } else {
      ++entry;
    }
  }
  retire_at_ = 2 * streams_.size() + 64;
}

std::vector<uint32_t> StreamOrder::BusyStreams(Vendor vendor) const {
  std::vector<uint32_t> busy;
  for (const auto& [id, stream] : streams_) {
    if (stream.record->vendor == vendor && !stream.idle()) busy.push_back(id);
  }
  return busy;
}

bool StreamOrder::IsBusySince(Vendor vendor, int device, uint64_t ns) const {
  return std::ranges::any_of(streams_, [&](const auto& entry) {
    const StreamState& stream = entry.second;
    return stream.record->vendor == vendor && stream.device == device && !stream.idle() &&
           stream.accepted_ns >= ns;
  });
}

void StreamOrder::AddStream(StreamState& stream, VectorClock& covered) {
  if (stream.settled > stream.record->proved) Raise(covered, stream.id(), stream.settled);
  DropProved(stream.waits);
  Merge(stream.waits, covered);
}

void StreamOrder::AddOrdered(const StreamState& stream, VectorClock& covered) {
  if (!IsDefault(stream.type) && stream.type != kBlocking) return;
  for (StreamState* other : ordered_) {
    const bool one_is_legacy = (stream.type == kLegacy) != (other->type == kLegacy);
    if (one_is_legacy && other->context == stream.context && stream.context != 0 &&
        other->changed > stream.ordered_until) {
      AddStream(*other, covered);
    }
  }
}

void StreamOrder::AddContext(ContextId context, VectorClock& covered) {
  if (context == 0) return;
  for (auto& [id, stream] : streams_) {
    if (stream.owner == context ||
        (stream.green && PrimaryContext(stream.record->vendor, stream.device) == context)) {
      AddStream(stream, covered);
    }
  }
}

void StreamOrder::DropProved(VectorClock& covered) const {
  std::erase_if(covered, [this](const auto& entry) {
    const log::Stream& record = table_[entry.first % table_.size()];
    return record.id != entry.first || record.proved >= entry.second;
  });
}

void StreamOrder::Merge(const VectorClock& from, VectorClock& into) {
  if (from.empty()) return;
  merged_.clear();
  std::ranges::merge(from, into, std::back_inserter(merged_));
  into.clear();
  for (const auto& entry : merged_) {
    if (!into.empty() && into.back().first == entry.first) into.pop_back();
    into.push_back(entry);
  }
}

void StreamOrder::AddWaits(StreamState& stream, const VectorClock& covered) {
  if (covered.empty()) return;
  Merge(covered, stream.waits);
  DropProved(stream.waits);
  stream.changed = ++last_version_;
}

void StreamOrder::Prove(const VectorClock& covered) {
  for (const auto& [id, ordinal] : covered) {
    log::Stream& record = table_[id % table_.size()];
    if (record.id == id) record.proved = std::max(record.proved, ordinal);
  }
}

const EventState* StreamOrder::FindEvent(Address handle) const {
  const auto found = events_.find(handle);
  return found != events_.end() ? &found->second : nullptr;
}

uint64_t StreamOrder::ResetEvent(Address handle) {
  EventState& event = events_[handle];
  event.covered.clear();
  event.capture = 0;
  ++event.recording;
  return event.version = ++last_version_;
}

void StreamOrder::SetEvent(Address handle, uint64_t version, const VectorClock& covered,
                           uint64_t capture) {
  EventState& event = events_[handle];
  if (event.recording != 0) --event.recording;
  // Of two overlapping records, either may be the one that the vendor kept.
  const bool alone = event.version == version && event.recording == 0;
  event.shared = event.shared || capture != 0;
  event.covered.clear();
  if (alone && !event.shared) event.covered = covered;
  event.capture = alone ? capture : 0;
  event.version = ++last_version_;
}

void StreamOrder::ShareEvent(Address handle) {
  EventState& event = events_[handle];
  event.covered.clear();
  event.shared = true;
  event.version = ++last_version_;
}

void StreamOrder::ShareAllEvents() {
  for (const auto& [handle, event] : events_) ShareEvent(handle);
}

void StreamOrder::DestroyEvent(Address handle, uint64_t version) {
  const EventState* event = FindEvent(handle);
  if (event != nullptr && event->version == version) events_.erase(handle);
}

void StreamOrder::BeginCapture(StreamState& stream) {
  stream.capture = ++last_version_;
  stream.began_capture = true;
}

void StreamOrder::EndCapture(uint64_t capture) {
  if (capture == 0) return;
  for (auto& [id, stream] : streams_) {
    if (stream.capture != capture) continue;
    stream.capture = 0;
    stream.began_capture = false;
  }
  for (auto& [handle, event] : events_) {
    if (event.capture == capture) event.capture = 0;
  }
}

bool StreamOrder::IsOffLimits(const StreamState& stream) const {
  if (stream.type != kLegacy) return stream.capture != 0;
  return std::ranges::any_of(streams_, [](const auto& entry) {
    return entry.second.capture != 0 && entry.second.type != kNonBlocking;
  });
}

int StreamOrder::DeviceOf(Vendor vendor, Address context) const {
  const auto known = contexts_.find({vendor, context});
  return known != contexts_.end() ? known->second.device : -1;
}

ContextId StreamOrder::PrimaryContext(Vendor vendor, int device) const {
  if (device < 0) return 0;
  ContextId only = 0;
  for (const auto& [key, context] : contexts_) {
    if (key.first != vendor || context.device != device || context.kind != NewContext::kNone) {
      continue;
    }
    if (only != 0 && only != context.id) return 0;
    only = context.id;
  }
  return only;
}

void StreamOrder::EndContext(ContextId context) {
  if (context == 0) return;
  ++generation_;
  for (auto& [id, stream] : streams_) {
    // Its work stays unproved: the error of a fault can outlive a reset.
    if (stream.context == context) Destroy(stream);
  }
  std::erase_if(contexts_, [context](const auto& entry) { return entry.second.id == context; });
}

void StreamOrder::DoubtHandles(Vendor vendor, int device) {
  ++generation_;
  for (auto& [id, stream] : streams_) {
    if (stream.record->vendor == vendor && (device < 0 || stream.device == device)) {
      stream.reachable = false;
    }
  }
}

}  // namespace gpuguard
