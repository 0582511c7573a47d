#include "model/stream_order.h"

#include <algorithm>
#include <utility>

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

StreamState* StreamOrder::Add(Vendor vendor, Address handle, StreamIdentity identity) {
  if (retire_at_-- == 0) RetireIdleStreams();
  if (streams_.size() == table_.size()) {
    ++section_.dropped;
    return nullptr;
  }
  do {
    ++last_id_;
  } while (last_id_ == 0 || table_[last_id_ % table_.size()].id != 0);
  const auto* owner = FindContext(identity.owner);
  // Nothing is documented of a green context's default stream and its other streams.
  identity.green = owner != nullptr && owner->second.kind == NewContext::kGreen;
  identity.id = last_id_;
  log::Stream& record = *(identity.record = &table_[last_id_ % table_.size()]);
  log::Publish(record.proved, 0);
  log::Publish(record.submitted, 0);
  record.handle = handle;
  record.vendor = vendor;
  record.marked = 0;
  log::Publish(record.id, last_id_);

  if (spare_.empty()) spare_.push_back(&states_.emplace_back());
  StreamState& stream = *spare_.back();
  spare_.pop_back();
  static_cast<StreamIdentity&>(stream) = identity;
  stream.returned = stream.last_settled = stream.accepted_ns = 0;
  stream.changed = stream.ordered_until = stream.marker = stream.stalled_until = 0;
  stream.waits.clear();
  stream.began_capture = stream.destroyed = stream.ownerless = stream.being_marked =
      stream.may_be_held = false;
  stream.reachable_as = last_id_;
  streams_.emplace(last_id_, stream);
  log::Publish(section_.used, streams_.size());
  ids_[KeyOf(stream)] = last_id_;
  if (stream.is_ordered()) {
    // Changes have not been followed while there was nothing to order.
    if (stream.type != kLegacy && blocking_streams_++ == 0) {
      for (StreamState* legacy : ordered_) NoteChange(*legacy);
    }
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
  stream.reachable_as = stream.id;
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

void StreamOrder::Destroy(StreamState& stream) {
  const auto known = ids_.find(KeyOf(stream));
  if (known != ids_.end() && known->second == stream.id) ids_.erase(known);
  if (std::erase(ordered_, &stream) != 0 && stream.type != kLegacy) --blocking_streams_;
  stream.destroyed = true;
  stream.reachable_as = 0;
  if (stream.began_capture) EndCapture(stream.capture);
  stream.capture = 0;
}

void StreamOrder::EndThread(uint64_t thread) {
  for (StreamState* stream : ordered_) {
    if (stream->thread == thread) stream->ownerless = true;
  }
}

// The next time is after as many new streams as there are now, so each costs the same.
void StreamOrder::RetireIdleStreams() {
  for (auto entry = streams_.begin(); entry != streams_.end();) {
    StreamState& stream = entry->second;
    if ((stream.destroyed || stream.ownerless) && stream.idle() &&
        stream.returned == stream.submitted() && stream.capture == 0) {
      Destroy(stream);
      log::Publish(section_.used, streams_.size() - 1);
      log::Publish(stream.record->id, 0);
      spare_.push_back(&stream);
      entry = streams_.erase(entry);
    } else {
      ++entry;
    }
  }
  const size_t room = table_.size() - streams_.size();
  retire_at_ = std::min(streams_.size() + 64, std::max(room, table_.size() / 64) - 1);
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
  if (const uint64_t settled = stream.settled(); settled > stream.proved()) {
    Raise(covered, stream.id, settled);
  }
  DropProved(stream.waits);
  Merge(stream.waits, covered);
}

void StreamOrder::AddImplicit(const StreamState& stream, VectorClock& covered) {
  if (!LagsImplicitOrder(stream)) return;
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
  NoteChange(stream);
}

void StreamOrder::Prove(const VectorClock& covered) {
  for (const auto& [id, ordinal] : covered) {
    log::Stream& record = table_[id % table_.size()];
    if (record.id == id) log::Publish(record.proved, std::max(record.proved, ordinal));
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
  if (!std::exchange(stream.began_capture, true)) ++captures_;
}

void StreamOrder::EndCapture(uint64_t capture) {
  if (capture == 0) return;
  for (auto& [id, stream] : streams_) {
    if (stream.capture != capture) continue;
    stream.capture = 0;
    if (std::exchange(stream.began_capture, false)) --captures_;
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
  for (auto& [id, stream] : streams_) {
    if (stream.record->vendor == vendor && (device < 0 || stream.device == device)) {
      stream.reachable_as = 0;
    }
  }
}

}  // namespace gpuguard
