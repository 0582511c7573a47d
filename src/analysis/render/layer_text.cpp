#include "analysis/render/layer_text.h"

#include <algorithm>

#include "analysis/diagnose/layers.h"
#include "analysis/symbols/ownership.h"
#include "base/text.h"

namespace gpuguard::render {
namespace {

constexpr size_t kLayerWidth = 120;

// As a custom function's backward does, or a hook.
bool CalledByProgram(const log::Event& event, const log::HeapView& heap) {
  if ((event.flags & log::kPythonInferred) != 0) return false;
  for (const PythonFrame& frame : heap.Python(event.site.python).frames) {
    if (frame.function == "_engine_run_backward") break;
    if (symbols::OwnerOfPython(frame.file) != symbols::Owner::kFramework) return true;
  }
  return false;
}

}  // namespace

std::optional<log::Site> ForwardSite(const log::Event& event, const log::HeapView& heap) {
  const log::Ref forward = heap.Origin(event.site.python).forward;
  if (forward == log::kNone) return std::nullopt;
  return log::Site{.python = forward};
}

std::string LayerName(const log::Event& event, const log::HeapView& heap) {
  const std::optional<diagnose::Layer> layer = diagnose::LayerOf(heap, event.site);
  if (!layer) return {};
  const bool several = (event.flags & log::kSeveralLayers) != 0;
  return Printable(Shorten(layer->path.empty() ? layer->type
                           : several           ? diagnose::PatternOf(layer->path)
                                               : layer->path,
                           kLayerWidth));
}

std::string LayerText(const log::Event& event, const log::HeapView& heap) {
  const std::optional<diagnose::Layer> layer = diagnose::LayerOf(heap, event.site);
  if (!layer) return {};
  return Cat(
      LayerName(event, heap), " (",
      layer->path.empty() ? "the outermost module" : Printable(Shorten(layer->type, kLayerWidth)),
      ')');
}

SiteLine TellingLine(const log::Event& event, SiteNamer& namer) {
  const std::optional<log::Site> forward = ForwardSite(event, namer.heap());
  return forward && !CalledByProgram(event, namer.heap())
             ? namer.Lines(*forward, 0, log::kNone, 1)[0]
             : namer.Lines(event, 1)[0];
}

std::string PlaceInModel(const log::Event& event, SiteNamer& namer) {
  const log::OriginRecord origin = namer.heap().Origin(event.site.python);
  const std::string layer = LayerName(event, namer.heap());
  std::string remark = layer;
  if (origin.forward != log::kNone) remark = layer.empty() ? "backward" : "backward of " + layer;
  if (origin.recomputed != 0) remark += layer.empty() ? "recomputed" : ", recomputed";
  return Cat(TellingLine(event, namer).Text(), remark.empty() ? "" : Cat(" (", remark, ')'));
}

}  // namespace gpuguard::render
