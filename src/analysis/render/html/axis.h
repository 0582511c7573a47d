#pragma once

#include <cstdint>
#include <vector>

namespace gpuguard::render::html {

// A linear time axis, from which the few longest pauses are cut. One hang, or one slow first call,
// would otherwise squeeze every other call into a pixel.
class Axis {
 public:
  struct Cut {
    uint64_t from = 0;
    uint64_t to = 0;
  };

  // `moments` are all that will be drawn, in any order; at least one.
  explicit Axis(std::vector<uint64_t> moments);

  // From 0 to 1.
  double ShareOf(uint64_t ns) const;
  uint64_t TimeAt(double share) const;
  const std::vector<Cut>& cuts() const { return cuts_; }

 private:
  struct Knot {
    uint64_t ns = 0;
    double share = 0;
  };

  std::vector<Cut> cuts_;  // In order of time.
  std::vector<Knot> knots_;
};

}  // namespace gpuguard::render::html
