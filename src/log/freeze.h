#pragma once

#include "log/image.h"
#include "log/reader.h"
#include "log/writer.h"

namespace gpuguard::log {

// Copies the raw facts out of this process's own log, so that they can be diagnosed while its
// threads go on. The threads must stand still meanwhile. `image` is blank, and of the log's size.
void Freeze(const Writer& writer, Parts parts, const Image& image);
// Names and arguments are still read from the writer.
Snapshot ReadFrozen(Writer& writer, Parts parts, const Image& image);

}  // namespace gpuguard::log
