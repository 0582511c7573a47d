#pragma once

#include <string>
#include <string_view>

#include "analysis/diagnose/findings.h"
#include "analysis/render/sites.h"
#include "model/parameters.h"

namespace gpuguard::render {

// Stable, for scripts.
std::string_view NameOf(log::HintKind kind);

// "points into a block on GPU 1, allocated at cache.py:19; ..."
std::string Predicate(const log::Hint& hint, const log::Event& launch, SiteNamer& namer);
// "argument 2 (float*) points into a block on GPU 1, allocated at cache.py:19; ..."
std::string HintText(const log::Hint& hint, const diagnose::Suspect& suspect, SiteNamer& namer);

// As a number where the type is one, or else in hexadecimal; empty for a struct.
std::string ValueText(const TypedParameter& parameter, std::string_view bytes);
// All of a suspect's arguments on one line; empty if they are not known.
std::string ArgumentsText(const diagnose::Suspect& suspect, const log::HeapView& heap);

}  // namespace gpuguard::render
