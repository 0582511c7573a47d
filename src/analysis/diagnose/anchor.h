#pragma once

#include <vector>

#include "analysis/diagnose/findings.h"
#include "log/reader.h"

// Which work is unfinished, and which call reports an error, are matters of timing. The anchor is a
// call that stands for those suspects and is the same in every run. It is not accused of anything.
namespace gpuguard::diagnose {

// The oldest launch, since it follows the program's last wait however far the host has run ahead.
// With no suspect, `otherwise`.
log::Event AnchorOf(const std::vector<Suspect>& suspects, const log::Event& otherwise,
                    const log::HeapView& heap);
// The same, unless evidence that varies little marks a later one.
log::Event AnchorOf(const FaultFinding& fault, const log::Snapshot& log);

}  // namespace gpuguard::diagnose
