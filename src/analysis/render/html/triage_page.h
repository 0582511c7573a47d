#pragma once

#include <string>

#include "analysis/diagnose/triage.h"
#include "analysis/render/html/page.h"

namespace gpuguard::render::html {

// `gpuguard triage` as one page. Only the logs of the commonest bugs' examples are read.
std::string TriagePage(const diagnose::Fleet& fleet, bool some_logs_unread, const LogReader& read);

}  // namespace gpuguard::render::html
