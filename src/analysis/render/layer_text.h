#pragma once

#include <optional>
#include <string>

#include "analysis/render/sites.h"
#include "log/format.h"

// What a call did for a PyTorch model: its layer, and in backward its forward op.
namespace gpuguard::render {

// The site of the forward op, if the call is in backward and that is known.
std::optional<log::Site> ForwardSite(const log::Event& event, const log::HeapView& heap);

// "model.layers.3.mlp", or the class of a module that has no path. Empty if no layer is known.
std::string LayerName(const log::Event& event, const log::HeapView& heap);
// "model.layers.3.mlp (LlamaMLP)".
std::string LayerText(const log::Event& event, const log::HeapView& heap);

// The one line that explains a call. In backward it is the forward op's, unless the program's own
// code made the call.
SiteLine TellingLine(const log::Event& event, SiteNamer& namer);
// That line and the layer: "model.py:12 in forward (backward of blocks.3)".
std::string PlaceInModel(const log::Event& event, SiteNamer& namer);

}  // namespace gpuguard::render
