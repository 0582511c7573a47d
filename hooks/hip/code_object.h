#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "log/details.h"

// Reading AMD's code objects, as LLVM's "User Guide for AMDGPU Backend" lays them out.
namespace gpuguard::hooks {

using Layout = std::vector<log::Parameter>;

// The explicit parameters of the kernels in some code objects.
class Layouts {
 public:
  // An ELF file, or a bundle of them that is not compressed. `bytes` may go on past its end.
  void Read(std::string_view bytes);
  void Add(const Layouts& other);
  // Nothing if kernels of this name differ, or if one may be in a part that could not be read.
  std::optional<Layout> Find(std::string_view mangled_name) const;

 private:
  void ReadBundle(std::string_view bundle);
  void ReadElf(std::string_view file);
  void ReadMetadata(std::string_view note);
  void Add(size_t name, const std::optional<Layout>& layout);

  // By a hash, since names run to kilobytes. Two that collide merely count as differing.
  std::unordered_map<size_t, std::optional<Layout>> kernels_;
  bool whole_ = true;
};

}  // namespace gpuguard::hooks
