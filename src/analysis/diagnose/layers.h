#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/diagnose/findings.h"
#include "log/reader.h"

namespace gpuguard::diagnose {

// The PyTorch module that a call worked for. In backward, it is that of the forward op.
struct Layer {
  std::string path;  // Empty for the model itself.
  std::string type;
};
std::optional<Layer> LayerOf(const log::HeapView& heap, log::Site site);

// With a star for each number, as in model.layers.*.mlp.
std::string PatternOf(std::string_view path);

// A deep model has thousands of suspects that differ only in their layer's number. Where there are
// so many, each such set becomes one. Those that a hint sets apart from their like stay apart, as
// do the launches of the kernel that the GPU points to.
void FoldLayers(std::vector<Suspect>& suspects, const log::Snapshot& log, int status);

}  // namespace gpuguard::diagnose
