#include "preload/policy/markers/markers.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "log/shared_memory.h"
#include "preload/record/marker_api.h"

namespace gpuguard::preload {
namespace {

constexpr uint64_t kPinPatienceNs = 1'000'000'000;

}  // namespace

bool MarkerPolicy::Chooses(const ThreadState& thread) const {
  const log::Event& event = thread.event;
  if (!IsWork(event.op) || (event.flags & log::kCaptured) != 0 || session_.faulted) {
    return false;
  }
  const Selector& selector = thread.modes->markers;
  if (!IsLaunch(event.op)) return selector.text() == "1";
  return selector.ChoosesLaunch(event.launch) ||
         (thread.kernel != nullptr && thread.kernel->marked.Of(selector, thread.kernel->mangled));
}

void MarkerPolicy::GiveUp(const log::Event& event, ContextId context, std::string_view what,
                          int status) {
  // The program will hear of these by itself.
  if (status == kUnloading || IsFault(event.vendor, Op::kGuardWait, status)) return;
  {
    const std::lock_guard lock(session_.mutex);
    aliases_[context].failed = true;
  }
  session_.Notice(Cat("markers are off, since ", what, " (", ErrorName(event.vendor, status),
                      "); a fault will list suspects, or use GPUGUARD_SYNC"));
}

// Memory that can be pinned afresh was that of a context which has ended.
std::span<char> MarkerPolicy::TakeAbandonedMemory(const MarkerApi& api) {
  std::unique_lock lock(session_.mutex);
  const auto oldest = std::ranges::find_if(aliases_, [](const auto& entry) {
    return entry.second.doubtful && !entry.second.pinning && !entry.second.memory.empty();
  });
  if (oldest == aliases_.end()) return {};
  Alias& alias = oldest->second;
  alias.pinning = true;
  lock.unlock();
  const MarkerApi::Pinned pinned = api.Pin(alias.memory);
  lock.lock();
  alias.pinning = false;
  if (pinned.address == 0 || pinned.already) return {};
  return std::exchange(alias.memory, {});
}

Address MarkerPolicy::Pin(const Call& call, const ThreadState& thread) {
  if (thread.context == 0) return 0;
  std::unique_lock lock(session_.mutex);
  Alias& alias = aliases_[thread.context];
  for (const Deadline deadline(kPinPatienceNs); alias.pinning; lock.lock()) {
    lock.unlock();
    if (!deadline.Pause()) return 0;
  }
  if (alias.failed || !alias.doubtful) return alias.failed ? 0 : alias.address;
  if (!session_.marker_file) {
    session_.marker_file.emplace(session_.writer.header(), session_.file.live_path());
    last_written_.resize(session_.writer.streams().size());
  }
  alias.pinning = true;
  std::span<char> memory = alias.memory;
  lock.unlock();

  MarkerApi::Pinned pinned{.status = kOutOfMemory};
  if (const MarkerApi* api = call.gpu->Markers(call)) {
    if (memory.empty()) memory = TakeAbandonedMemory(*api);
    if (memory.empty()) memory = session_.marker_file->MapAgain();
    if (!memory.empty()) pinned = api->Pin(memory);
  }
  if (pinned.address == 0) {
    GiveUp(thread.event, thread.context, "host memory cannot be pinned", pinned.status);
  } else if (!session_.marker_file->outlives_process() && !session_.file.path().empty()) {
    session_.Notice("/dev/shm cannot be used, so markers will be lost if the process is killed");
  }
  lock.lock();
  alias = {memory, pinned.address, false, pinned.address == 0, alias.failed};
  return pinned.address;
}

void MarkerPolicy::Mark(const Call& call, const ThreadState& thread, bool start) {
  const Address base = Pin(call, thread);
  if (base == 0) return;
  std::unique_lock lock(session_.mutex);
  StreamState* stream = session_.order.Find(thread.event.stream);
  // With one writer at a time, a stream's markers land in rising order.
  if (stream == nullptr || stream->being_marked || stream->capture != 0 || session_.faulted) return;
  // A copy may go to another context's stream.
  if (stream->context != 0 && stream->context != thread.context) return;

  log::Stream& record = *stream->record;
  const size_t slot = record.id % last_written_.size();
  const std::span<char> markers = session_.marker_file->markers();
  if (record.marked == 0) {
    uint32_t& word = reinterpret_cast<uint32_t*>(markers.data())[slot];
    // The slot's last stream has a marker on its way, which would pass for this one's.
    if (log::Acquire(word) != last_written_[slot]) return;
    log::Publish(word, last_written_[slot] = log::EndMarker(record.proved));
  } else if (const auto landed = log::LandedMarker(markers, record, slot)) {
    stream->Prove(log::OrdinalOf(*landed));
  }
  const uint64_t settled = stream->settled();
  const uint64_t marker = start ? log::StartMarker(settled) : log::EndMarker(settled);
  if (marker <= stream->marker || (!start && stream->idle())) return;
  const Address handle = record.handle;
  stream->being_marked = true;
  // Behind a stuck kernel, this write may be the one that finds the stream's queue full.
  log::Event waiting = thread.event;
  if (waiting.api == log::kNone) waiting.api = session_.writer.heap().AddText(call.api->name);
  log::Wait* wait = nullptr;
  session_.waits.OpenUnrecorded(wait, waiting);
  lock.unlock();

  const int status = call.gpu->Markers(call)->Write(handle, base + log::MarkerOffset(slot),
                                                    static_cast<uint32_t>(marker));
  lock.lock();
  WaitTable::Close(wait);
  if (status == kSuccess) last_written_[slot] = marker;
  if (stream = session_.order.Find(thread.event.stream); stream == nullptr) return;
  stream->being_marked = false;
  if (status == kSuccess) {
    stream->marker = marker;
    stream->may_be_held = stream->may_be_held && !start;
    log::Publish(stream->record->marked, 1);
  } else if (!start && status != MarkerApi::kCapturing) {
    lock.unlock();
    GiveUp(thread.event, thread.context, "this GPU or driver has no stream writes", status);
  }
}

// The marker behind the work before it says when this work may begin, unless more lies between.
bool MarkerPolicy::NeedsStartMarker(uint32_t id) {
  const std::lock_guard lock(session_.mutex);
  const StreamState* stream = session_.order.Find(id);
  // A handle that the vendor has never accepted may be no stream at all.
  if (stream == nullptr || (stream->type == log::StreamType::kUnknown && stream->settled() == 0)) {
    return false;
  }
  if (stream->may_be_held) return true;
  if (!stream->idle() && stream->marker < log::EndMarker(stream->submitted())) return true;
  VectorClock ahead;
  session_.order.AddImplicit(*stream, ahead);
  return !ahead.empty();
}

void MarkerPolicy::BeforeCall(const Call& call, ThreadState& thread) {
  if (Chooses(thread) && NeedsStartMarker(thread.event.stream)) Mark(call, thread, true);
}

void MarkerPolicy::AfterCall(const Call& call, ThreadState& thread) {
  if (EndsPinning(thread.event.op)) {
    const std::lock_guard lock(session_.mutex);
    for (auto& [context, alias] : aliases_) alias.doubtful = true;
  }
  if (!Chooses(thread)) return;
  chose_any_ = true;
  if (thread.event.status == kSuccess) Mark(call, thread, false);
}

void MarkerPolicy::AtExit(const Selector& selector) {
  if (!chose_any_) session_.NoteThatNoneWasChosen("GPUGUARD_MARKERS", selector);
}

}  // namespace gpuguard::preload
