#include "log/outcome.h"

#include <fcntl.h>

#include <algorithm>
#include <set>

#include "base/checksum.h"
#include "base/descriptor.h"
#include "log/records.h"
#include "log/waits.h"

namespace gpuguard::log {
namespace {

// A failure takes the first free slot, and the names that it uses were mostly met early.
constexpr size_t kMostRecords = 32;
constexpr size_t kMostStreams = 4096;
constexpr size_t kMostHeap = size_t{4} << 20;

class Reader {
 public:
  Reader(int descriptor, const Header& header) : descriptor_(descriptor), header_(header) {}

  Outcome Gravest(const Identity& log) const {
    if (header_.fault.frozen != 0) {
      return At(Severity::kFault, header_.fault.reporter, Used<Unfinished>(kEvidence));
    }
    if (const auto violations = Used<Violation>(kChecks); !violations.empty()) {
      return At(Severity::kFault, violations[0].call);
    }
    const bool succeeded = log.state == State::kExited && log.exit_status.value_or(0) == 0;
    const std::optional<Event> open = !succeeded || IsWatched() ? OpenCall() : std::nullopt;
    // The process may have got over the error, and then hung.
    const auto after_error = [&](const Event& call) {
      Outcome outcome = At(succeeded ? Severity::kSurvived : Severity::kError, call);
      if (open) outcome.place += At(Severity::kUnfinished, *open).place;
      return outcome;
    };
    // The last is the one that it may have died of.
    auto ooms = FirstRecords<Oom>(descriptor_, header_.sections[kOoms], kMostRecords);
    std::erase_if(ooms, [](const Oom& oom) { return oom.state == OomState::kEmpty; });
    if (!ooms.empty()) return after_error(ooms.back().call);
    if (const auto misuses = Used<Misuse>(kMisuses); !misuses.empty()) {
      const Misuse& last = misuses.back();
      return after_error(last.cause.api != kNone ? last.cause : last.reader);
    }
    if (open) return At(Severity::kUnfinished, *open);
    if (succeeded) return {};
    const bool unfinished = log.state != State::kExited && HasUnprovedWork();
    return {unfinished ? Severity::kUnfinished : Severity::kEndedBadly, log.last_ns,
            log.exit_status.value_or(0)};
  }

 private:
  template <class Record>
  std::vector<Record> Used(SectionId id, size_t most = kMostRecords) const {
    const Section& section = header_.sections[id];
    return FirstRecords<Record>(descriptor_, section, std::min<uint64_t>(most, section.used));
  }

  bool IsWatched() const {
    const auto summary = FirstRecords<WaitSummary>(descriptor_, header_.sections[kHangs], 1);
    return !summary.empty() && summary[0].limit_ns != 0;
  }

  std::optional<Event> OpenCall() const {
    Section slots = header_.sections[kHangs];
    slots.offset += sizeof(WaitSummary);
    const size_t most = std::min<size_t>(slots.capacity / sizeof(Wait), kMostRecords);
    for (const Wait& wait : FirstRecords<Wait>(descriptor_, slots, most)) {
      if (wait.open()) return wait.call;
    }
    return std::nullopt;
  }

  bool HasUnprovedWork() const {
    return std::ranges::any_of(
        FirstRecords<Stream>(descriptor_, header_.sections[kStreams], kMostStreams),
        [](const Stream& stream) { return stream.proved < stream.submitted; });
  }

  Outcome At(Severity severity, const Event& call,
             const std::vector<Unfinished>& suspects = {}) const {
    const HeapView heap = FirstNames(descriptor_, header_, kMostHeap);
    Checksum place;
    const auto add = [&place](std::string_view text) { place.AddAll(std::span(text)); };
    std::set<std::string> kernels = {heap.Bytes(call.kernel)};
    for (const Unfinished& suspect : suspects) kernels.insert(heap.Bytes(suspect.shown.kernel));
    std::ranges::for_each(kernels, add);
    add(heap.Bytes(call.api));
    for (const PythonFrame& frame : heap.Python(call.site.python).frames) {
      add(frame.function);
      place.Add(frame.line);
    }
    // The interpreter's own frames vary as it warms up.
    if (call.site.python == kNone) {
      for (const NativeFrame& frame : heap.Native(call.site.native).frames) {
        if (frame.module) place.Add(frame.offset);
      }
    }
    return {severity, std::max(call.start_ns, call.end_ns), call.status, place.value()};
  }

  int descriptor_;
  const Header& header_;
};

}  // namespace

Outcome OutcomeOf(const Identity& log) {
  const Descriptor file(open(log.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
  Header header;
  // What cannot be read just now must not pass for worthless.
  if (!file || pread(file.get(), &header, sizeof header, 0) != sizeof header) {
    return {Severity::kFault, log.last_ns};
  }
  return Reader(file.get(), header).Gravest(log);
}

}  // namespace gpuguard::log
