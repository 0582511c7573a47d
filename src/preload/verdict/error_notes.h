#pragma once

#include <string_view>

#include "preload/record/session.h"

// The verdict in brief, added to the vendor's text for the error that killed a context.
namespace gpuguard::preload {

void AddErrorNote(const Session& session, const log::Event& reporter, std::string_view blame);

// `text` is the vendor's, and comes back as it is for any other error. The result is never freed.
const char* WithErrorNote(const Session& session, Vendor vendor, int status, const char* text);

}  // namespace gpuguard::preload
