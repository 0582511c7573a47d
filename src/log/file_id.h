#pragma once

#include <cstdint>

namespace gpuguard::log {

// A number that belongs to an open file itself, from its inode and its time of birth; 0 if the file
// is another user's. A log that holds its own file's number was written where it lies: nobody who
// sends a log can know what the number of the copy will be.
uint64_t FileIdOf(int descriptor);

}  // namespace gpuguard::log
