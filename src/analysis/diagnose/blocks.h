#pragma once

#include <vector>

#include "log/reader.h"

namespace gpuguard::diagnose {

// The live and the freed blocks of a log, by address. A moment is a sequence number.
class Blocks {
 public:
  enum class Kind { kDrivers, kTensors };

  explicit Blocks(const log::Snapshot& log, Kind kind = Kind::kDrivers);

  // The block that held `address` at that moment. Its `sequence` is 0 if it is still live.
  const log::Freed* Holding(uint64_t address, uint64_t moment) const;
  // The last to hold it of those that were freed before that moment.
  const log::Freed* LastFreed(uint64_t address, uint64_t moment) const;

 private:
  struct Index {
    std::vector<log::Freed> blocks;  // By address.
    std::vector<uint64_t> reach;     // The highest end so far.

    void Sort();
    template <class Visit>
    void ForEachAt(uint64_t address, Visit visit) const;
  };

  // Apart, so that one huge freed block does not make every search a long one.
  Index live_;
  Index freed_;
};

}  // namespace gpuguard::diagnose
