#pragma once

#include <string>
#include <string_view>

#include "diagnose/arguments.h"
#include "diagnose/findings.h"
#include "report/sites.h"

namespace gpuguard::report {

// Stable, for scripts.
std::string_view NameOf(log::ClueKind kind);

// "points into a block on GPU 1, allocated at cache.py:19; ..."
std::string Predicate(const log::Clue& clue, const log::Event& launch, SiteNamer& namer);
// "argument 2 (float*) points into a block on GPU 1, allocated at cache.py:19; ..."
std::string ClueText(const log::Clue& clue, const diagnose::Suspect& suspect, SiteNamer& namer);

// As a number where the type is one, or else in hexadecimal; empty for a struct.
std::string ValueText(const diagnose::TypedParameter& parameter, std::string_view bytes);
// All of a suspect's arguments on one line; empty if they are not known.
std::string ArgumentsText(const diagnose::Suspect& suspect, const log::HeapView& heap);

}  // namespace gpuguard::report
