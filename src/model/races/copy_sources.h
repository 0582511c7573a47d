#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "model/races/memory.h"

namespace gpuguard::races {

// Finds pinned memory that the host changes under a copy. The host's writes cannot be seen, but
// the source of a copy must be the same at its submission and when the host first learns of its
// end.
class CopySources {
 public:
  // A hash of the bytes, or of a sample that depends only on the range; nothing if unreadable.
  using Digest = std::function<std::optional<uint64_t>(Address, uint64_t)>;

  explicit CopySources(Digest digest) : digest_(std::move(digest)) {}

  // For an asynchronous copy from a pinned block that the GPU has never written.
  void Watch(const Use& copy, std::vector<Race>& races);
  // The GPU may write this block, or any.
  void Forget(const Block& block);
  void ForgetAll() { watched_.clear(); }
  // After the order has changed, and before `call` returns to the program.
  void Settle(const Order& order, const log::Event& call, std::vector<Race>& races);

 private:
  struct Watched {
    Use copy;
    log::Allocation block;
    uint64_t digest;
  };

  void Compare(const Watched& watched, const log::Event& call, std::vector<Race>& races) const;

  Digest digest_;
  std::vector<Watched> watched_;  // Oldest first.
};

}  // namespace gpuguard::races
