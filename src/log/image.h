#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "log/format.h"

namespace gpuguard::log {

// A log in private memory, which takes room only where it is written.
class Image {
 public:
  // Throws std::bad_alloc.
  explicit Image(size_t size);

  std::span<char> memory() const { return {owner_.get(), size_}; }
  Header& header() const { return *reinterpret_cast<Header*>(owner_.get()); }
  const std::shared_ptr<char>& owner() const { return owner_; }
  // Leaves the blank blocks of `bytes` out.
  void Put(uint64_t offset, std::span<const char> bytes) const;

  std::vector<std::string> damage;  // Of the log that it was made from.

 private:
  std::shared_ptr<char> owner_;
  size_t size_;
};

// Whether a later release has made some table's records longer.
bool HasGrownRecords(const Header& header);
// Such a log, with its records cut to the fields that this release knows.
Image WithKnownFields(std::span<const char> log);

}  // namespace gpuguard::log
