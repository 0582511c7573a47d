#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "log/details.h"
#include "log/heap_view.h"

namespace gpuguard {

// One parameter of a kernel: its place from the vendor, and its type from the kernel's name.
struct TypedParameter {
  log::Parameter place;
  std::string type;  // Empty if the name does not say.
  bool is_pointer = false;
  uint64_t alignment = 1;  // That a pointer needs at the least.

  // Nothing if the argument lies past what was recorded.
  std::optional<std::string_view> In(std::string_view arguments) const;
};

// The types in the parameter list of a demangled name.
std::vector<std::string> ParameterTypes(std::string_view demangled);
bool IsPointerType(std::string_view type);
std::vector<TypedParameter> ParametersOf(const std::string& mangled,
                                         const std::vector<log::Parameter>& layout);
std::vector<TypedParameter> ParametersOf(log::Ref kernel, log::Ref layout,
                                         const log::HeapView& heap);

// The first 8 bytes, or as many as there are, as a number.
uint64_t WordIn(std::string_view bytes);

// Whether a kernel is NCCL's or its kin's, which waits for peers.
bool IsCollective(std::string_view name);

}  // namespace gpuguard
