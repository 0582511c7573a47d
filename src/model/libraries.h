#pragma once

#include <string>
#include <string_view>

#include "log/heap_view.h"

// What is known of the libraries that allocate GPU memory, by their names alone.
namespace gpuguard {

// The path of the file that asked for a block, past the vendor's runtime; empty if unknown.
std::string LibraryOf(const log::HeapView& heap, log::Site site);

// Takes large blocks and deals them out by itself.
struct CachingAllocator {
  std::string_view path_part;
  std::string_view name;
  std::string_view look_inside;
  std::string_view make_room;
};
const CachingAllocator* FindCachingAllocator(std::string_view path);
bool IsPyTorchAllocator(std::string_view path);
bool IsPyTorchsKernelLibrary(const log::NativeFrame& frame);

// Reports a failed allocation as an error of its own.
struct MaskingLibrary {
  std::string_view file_prefix;
  std::string_view function_prefix;  // For a copy that was linked statically.
  std::string_view name;
  std::string_view errors;
};
const MaskingLibrary* FindMaskingLibrary(std::string_view path, std::string_view function);

}  // namespace gpuguard
