#pragma once

#include <optional>
#include <span>
#include <string>

#include "log/identity.h"

// A folder on a network cannot hold a live mapping, so it gets copies of a local log.
namespace gpuguard::log {

// Replaces `path` in one step. Returns 0 or an errno value.
// Only a copy of the user's `own` log gets a birthmark.
int WriteCopy(const std::string& path, std::span<const char> log, Copy kind, bool own);

// A whole log that holds nothing but the header and the heap of `log`.
std::string Abstract(std::span<const char> log);

// The log that an interim copy was made of, if that is within reach.
std::optional<Glance> OriginalOf(const Identity& copy);

// The fullest log of this process. If it has died here and left only an interim copy in the folder,
// that copy is brought up to date.
Identity Freshest(Identity log);

}  // namespace gpuguard::log
