#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/render/sites.h"
#include "log/format.h"

namespace gpuguard::render {

inline bool HasReturned(const log::Event& event) { return (event.flags & log::kReturned) != 0; }
// A query that says "not ready" has not failed.
bool HasFailed(const log::Event& event);

// As `gpuguard events` names them: alloc, free, launch, copy, sync...
std::string_view KindOf(Op op);
std::string_view NameOf(log::Memory memory);
// "stream 7", "default stream" or nothing.
std::string StreamText(const log::Event& event);
// "grid 512, block 16x16"
std::string ShapeText(const log::Event& event);
// The kernel's short name; for other work, the call.
std::string WorkName(const log::Event& event, const SiteNamer& namer, size_t limit);
inline constexpr size_t kVerdictNameWidth = 100;
// "  x3", or nothing for one.
std::string Repeats(uint64_t count);
// In UTC, as ISO 8601.
std::string TimeText(uint64_t nanoseconds);

// "GPU 0, stream 7"
std::string LaneName(const log::Event& event);
// What a call was given, apart from its kernel's name.
std::vector<std::string> CallFacts(const log::Event& event);
// "ok", the error's name, or "has not returned".
std::string ResultText(const log::Event& event);
// When a call was made, and by which thread.
std::string EventStamp(const log::Event& event);
// The call with its result and site. It begins with a space, to follow the stamp.
std::string CallText(const log::Event& event, const SiteNamer& namer, std::string_view site);
// Both, as one line.
std::string EventLine(const log::Event& event, const SiteNamer& namer, std::string_view site);

}  // namespace gpuguard::render
