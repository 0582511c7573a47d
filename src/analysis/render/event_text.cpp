#include "analysis/render/event_text.h"

#include <array>
#include <chrono>
#include <vector>

#include "analysis/render/live_text.h"
#include "base/status.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

std::string Dimensions(const std::array<uint32_t, 3>& size) {
  if (size[2] != 1) return Cat(size[0], 'x', size[1], 'x', size[2]);
  return size[1] != 1 ? Cat(size[0], 'x', size[1]) : Cat(size[0]);
}

}  // namespace

bool HasFailed(const log::Event& event) {
  return HasReturned(event) && event.status != kSuccess && event.status != kNotReady;
}

std::string_view KindOf(Op op) {
  using enum Op;
  switch (op) {
    case kAlloc:
      return "alloc";
    case kFree:
      return "free";
    case kMap:
    case kUnmap:
      return "map";
    case kLaunch:
      return "launch";
    case kGraphLaunch:
      return "graph-launch";
    case kCopy:
      return "copy";
    case kSet:
      return "set";
    case kDeviceSync:
    case kStreamSync:
    case kEventSync:
    case kGuardWait:
      return "sync";
    case kStreamQuery:
    case kEventQuery:
      return "query";
    case kEventCreate:
    case kEventRecord:
    case kEventWait:
    case kEventDestroy:
      return "event";
    case kStreamCreate:
    case kStreamDestroy:
    case kStreamOther:
      return "stream";
    case kCaptureBegin:
    case kCaptureEnd:
      return "capture";
    case kGraph:
      return "graph";
    case kAlarm:
      return "fault";
    case kLastError:
      return "last-error";
    case kSetDevice:
    case kPeerAccess:
    case kContextEnd:
    case kContextRelease:
      return "device";
    default:
      return "other";
  }
}

std::string_view NameOf(log::Memory memory) {
  constexpr std::array<std::string_view, 9> kNames = {
      "", "device", "pool", "managed", "pinned", "array", "physical", "ipc", "tensor"};
  const auto index = static_cast<size_t>(memory);
  return index < kNames.size() ? kNames[index] : "";
}

std::string StreamText(const log::Event& event) {
  if (event.stream_type == log::StreamType::kLegacy) return "default stream";
  if (event.stream_type == log::StreamType::kPerThread) return "per-thread stream";
  return event.stream != 0 ? Cat("stream ", event.stream) : "";
}

std::string ShapeText(const log::Event& event) {
  return Cat("grid ", Dimensions(event.grid), ", block ", Dimensions(event.block),
             event.bytes != 0 ? Cat(", ", HumanBytes(event.bytes), " shared") : "");
}

std::string WorkName(const log::Event& event, const SiteNamer& namer, size_t limit) {
  if (event.op != Op::kLaunch) return Printable(namer.heap().Text(event.api));
  return namer.KernelName(event.kernel).empty() ? Cat("unnamed kernel ", Hex(event.address))
                                                : namer.ShortKernelName(event.kernel, limit);
}

std::string Repeats(uint64_t count) { return count > 1 ? Cat("  x", count) : ""; }

std::string TimeText(uint64_t nanoseconds) {
  // Not gmtime_r: it takes the time-zone lock, which a forked child may find held for ever.
  using std::chrono::days;
  const std::chrono::microseconds time(nanoseconds / 1000);
  const std::chrono::year_month_day date(std::chrono::sys_days(std::chrono::floor<days>(time)));
  const std::chrono::hh_mm_ss clock(time % days(1));
  std::string text = "0000-00-00T00:00:00.000000Z";
  const auto put = [&text](size_t last_digit, int64_t number) {
    for (; number != 0; number /= 10) text[last_digit--] = static_cast<char>('0' + number % 10);
  };
  put(3, static_cast<int>(date.year()));
  put(6, static_cast<unsigned>(date.month()));
  put(9, static_cast<unsigned>(date.day()));
  put(12, clock.hours().count());
  put(15, clock.minutes().count());
  put(18, clock.seconds().count());
  put(25, clock.subseconds().count());
  return text;
}

std::string LaneName(const log::Event& event) {
  if (event.stream == 0) return "no stream";
  const bool per_thread = event.stream_type == log::StreamType::kPerThread;
  return Cat(event.device >= 0 ? Cat("GPU ", event.device, ", ") : "", StreamText(event),
             per_thread ? Cat(' ', event.stream) : "");
}

std::vector<std::string> CallFacts(const log::Event& event) {
  constexpr size_t kUsualFacts = 6;
  std::vector<std::string> facts;
  facts.reserve(kUsualFacts);
  if (event.op == Op::kLaunch) {
    facts.push_back(ShapeText(event));
  } else {
    if (event.bytes != 0) facts.push_back(HumanBytes(event.bytes));
    if (event.source != 0) facts.push_back(Cat("from ", Hex(event.source)));
    if (event.address != 0)
      facts.push_back(Cat(event.source != 0 ? "to " : "", Hex(event.address)));
  }
  if (IsLaunch(event.op)) facts.push_back(Cat("launch ", event.launch));
  if ((event.flags & log::kCaptured) != 0) facts.emplace_back("captured");
  if ((event.flags & log::kFenced) != 0) facts.emplace_back("fenced");
  if ((event.flags & log::kInjected) != 0) facts.emplace_back("injected");
  if ((event.flags & log::kRefused) != 0) facts.emplace_back("refused");
  if (event.device >= 0) facts.push_back(Cat("GPU ", event.device));
  if (std::string stream = StreamText(event); !stream.empty()) facts.push_back(std::move(stream));
  return facts;
}

std::string ResultText(const log::Event& event) {
  if (!HasReturned(event)) return "has not returned";
  return event.status == 0 ? "ok" : ErrorName(event.vendor, event.status);
}

std::string EventStamp(const log::Event& event) {
  return Cat(TimeText(event.start_ns), " #", event.sequence, " thread ", event.thread);
}

std::string CallText(const log::Event& event, const SiteNamer& namer, std::string_view site) {
  std::vector<std::string> facts = CallFacts(event);
  if (event.op == Op::kLaunch) facts.insert(facts.begin(), WorkName(event, namer, 120));
  return Cat(' ', Printable(namer.heap().Text(event.api)), '(', Join(facts, ", "), ") -> ",
             ResultText(event), " at ", site, During(event, namer.labels()));
}

std::string EventLine(const log::Event& event, const SiteNamer& namer, std::string_view site) {
  return EventStamp(event) + CallText(event, namer, site);
}

}  // namespace gpuguard::render
