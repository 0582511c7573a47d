#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuguard {

// Chooses launches: all of them, or by kernel-name globs and `launch:FROM-TO` ranges.
class Selector {
 public:
  static std::optional<Selector> Parse(std::string_view text);

  bool empty() const { return text_.empty(); }
  // "1" for all launches.
  const std::string& text() const { return text_; }

  // A hash of its globs; 0 if it has none.
  uint64_t globs_hash() const { return globs_hash_; }
  // Chooses what either does.
  Selector Or(const Selector& other) const;

  bool ChoosesLaunch(uint64_t number) const;
  // A glob may match the mangled name or the demangled one, with or without its signature, its
  // template arguments and its namespaces.
  bool ChoosesKernel(const std::string& mangled) const;

 private:
  struct Range {
    uint64_t first;
    uint64_t last;
  };

  bool Add(std::string_view item);
  void HashGlobs();

  std::string text_;
  std::vector<std::string> globs_;
  std::vector<Range> ranges_;
  uint64_t globs_hash_ = 0;
};

}  // namespace gpuguard
