#pragma once

#include <optional>
#include <span>
#include <string>

#include "log/identity.h"

// A folder on a network cannot hold a live mapping, so it gets copies of a local log.
namespace gpuguard::log {

// The end of the name of a log, or a copy, that is not yet whole.
inline constexpr char kUnfinished[] = ".part";

// How a copy's header differs from its original's.
struct CopyMarks {
  Copy kind;
  bool own;  // Only a copy of the user's own log gets a file_id.
  uint8_t end_signal = 0;
};

// Replaces `path` in one step, with holes where `log` is blank. Returns 0 or an errno value.
// Async-signal-safe.
int WriteCopy(const std::string& path, std::span<const char> log, CopyMarks marks) noexcept;

// A whole log that holds nothing but the header of `log`, and whose it is.
std::string Abstract(std::span<const char> log);

// Nothing unless it is a regular file.
std::optional<uid_t> OwnerOfFile(const std::string& path);
// A stranger's copy must not lead to any file but a log of the same owner.
bool MayBeOriginalOf(const std::string& path, const Identity& copy);
bool IsOriginalOf(const Identity& log, const Identity& copy);
// The log at `path`, if it is the live log of the same process.
std::optional<Glance> GlanceAtOriginal(const std::string& path, const Identity& copy);
// The log that an interim copy was made of, if that is within reach.
std::optional<Glance> OriginalOf(const Identity& copy);

// A copy that a user makes of a live log has no lock. If the original is within reach and has moved
// on, this marks `log` as the interim copy that it is.
void RecogniseCopyOfLiveLog(Snapshot& log);

// Copies the log at `live_path` to `path` as it stands, whether its process lives or not. Returns
// the kind of copy, or nothing if it could not be written. Throws ReadError.
std::optional<Copy> UpdateCopy(const std::string& path, const std::string& live_path,
                               uint8_t end_signal = 0);

// The fullest log of this process. If it has died here and left only an interim copy in the folder,
// that copy is brought up to date.
Identity Freshest(Identity log);
// The same for a log that is too old for GlanceAt, and that is never rewritten. Throws ReadError.
Identity IdentifyEarlierFormat(const std::string& path);

}  // namespace gpuguard::log
