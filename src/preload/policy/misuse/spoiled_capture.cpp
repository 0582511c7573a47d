#include "preload/policy/misuse/spoiled_capture.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/status.h"

namespace gpuguard::preload {
namespace {

using enum Op;

// Past this many, the oldest was most likely abandoned with its context.
constexpr size_t kMostCaptures = 1024;
constexpr uint64_t kSpoilerPatienceNs = 200'000'000;

bool EndsCapture(const log::Event& event) {
  if (event.op == kStreamDestroy) return event.status == kSuccess;
  return event.op == kCaptureEnd && event.status != kCaptureUnmatched &&
         event.status != kCaptureWrongThread;
}

}  // namespace

log::Misuse CaptureWatch::RecordOf(const Capture& capture) {
  return {.kind = log::MisuseKind::kSpoiledCapture,
          .certain = capture.claim == Claim::kSure ? 1U : 0U,
          .cause = capture.spoiler,
          .reader = {},
          .context = capture.begin};
}

void CaptureWatch::Begin(const log::Event& event) {
  const StreamState* stream = session_.order.Find(event.stream);
  if (stream == nullptr) return;
  std::erase_if(open_, [&](const Capture& old) { return old.begin.stream == event.stream; });
  if (open_.size() == kMostCaptures) open_.erase(open_.begin());
  Capture& capture = open_.emplace_back(Capture{stream->capture, event});
  if (unclaimed_.end_ns >= event.start_ns) Blame(capture, unclaimed_, Claim::kMaybe);
}

// The capture that the call's stream or event is part of.
CaptureWatch::Capture* CaptureWatch::Find(const ThreadState& thread) {
  const StreamState* stream = session_.order.Find(thread.event.stream);
  const uint64_t id =
      stream != nullptr && stream->capture != 0 ? stream->capture.load() : thread.capture;
  const auto found = std::ranges::find_if(open_, [&](const Capture& capture) {
    return (id != 0 && capture.id == id) || capture.begin.stream == thread.event.stream;
  });
  return found != open_.end() ? &*found : nullptr;
}

void CaptureWatch::Blame(Capture& capture, const log::Event& call, Claim claim) {
  if (claim <= capture.claim || capture.reported) return;
  capture.spoiler = call;
  capture.claim = claim;
  // At once, since the program may die of this very error.
  if (claim == Claim::kSure) capture.record = table_.Add(RecordOf(capture));
}

void CaptureWatch::NoteForbiddenCall(const ThreadState& thread) {
  const log::Event& call = thread.event;
  if (Capture* own = Find(thread)) return Blame(*own, call, Claim::kSure);
  // A stream that cannot be captured is refused with the same code.
  if (call.op == kCaptureBegin) return;
  if (open_.empty()) unclaimed_ = call;
  const auto on_this_thread = [&](const Capture& one) { return one.begin.thread == call.thread; };
  const auto here = std::ranges::count_if(open_, on_this_thread);
  // Which of several it hit depends on their modes, streams and GPUs.
  for (Capture& capture : open_) {
    if (capture.begin.vendor != call.vendor) continue;
    const bool sure = open_.size() == 1 || (here == 1 && on_this_thread(capture));
    Blame(capture, call, sure ? Claim::kSure : Claim::kMaybe);
  }
}

void CaptureWatch::Report(ThreadState& thread) {
  std::unique_lock lock(session_.mutex);
  Capture* capture = Find(thread);
  // The thread that spoiled it may not be back from that call yet.
  for (const Deadline deadline(kSpoilerPatienceNs);
       capture != nullptr && capture->claim == Claim::kNone && !capture->reported &&
       !table_.Has(RecordOf(*capture)) &&
       session_.writer.header().sections[log::kMisuses].dropped == 0;) {
    lock.unlock();
    const bool in_time = deadline.Pause();
    lock.lock();
    capture = Find(thread);
    if (!in_time) break;
  }
  if (capture == nullptr || std::exchange(capture->reported, true)) return;
  if (capture->claim != Claim::kSure) capture->record = table_.Add(RecordOf(*capture));
  log::Misuse* record = capture->record;
  if (record != nullptr && record->reader.api == log::kNone) record->reader = thread.event;
  lock.unlock();
  table_.Print(thread, record);
}

void CaptureWatch::AfterCall(ThreadState& thread) {
  const log::Event& event = thread.event;
  if (event.op == kLastError) return;
  if (event.status == kCaptureInvalidated) Report(thread);

  const std::lock_guard lock(session_.mutex);
  if (event.op == kCaptureBegin && event.status == kSuccess) return Begin(event);
  Capture* capture = Find(thread);
  if (EndsCapture(event)) {
    if (capture == nullptr || capture->begin.stream != event.stream) return;
    // It has survived the call.
    if (event.op == kCaptureEnd && event.status == kSuccess && !capture->reported) {
      table_.Withdraw(capture->record);
    }
    open_.erase(open_.begin() + (capture - open_.data()));
  } else if (event.status == kCaptureInvalidated) {
    return;
  } else if (IsCaptureError(event.status)) {
    NoteForbiddenCall(thread);
  } else if (capture != nullptr && event.status != kNotReady) {
    Blame(*capture, event, Claim::kMaybe);
  }
}

}  // namespace gpuguard::preload
