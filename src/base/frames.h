#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gpuguard {

// An executable or shared library, with what it takes to tell later whether the file has changed.
struct Module {
  std::string path;      // Absolute.
  std::string build_id;  // Lower-case hex; empty if the file has none.
  uint64_t file_size = 0;
  uint64_t modified_ns = 0;

  bool operator==(const Module&) const = default;
};

// torch.compile writes its code to files such as 5k/c5k...py, named by a hash, in any folder.
inline bool IsInductorsFile(std::string_view file) {
  constexpr std::string_view kSuffix = ".py";
  constexpr size_t kName = 52 + kSuffix.size();
  if (file.size() < kName + 3 || !file.ends_with(kSuffix)) return false;
  const std::string_view end = file.substr(file.size() - kName - 3);
  return end.substr(2, 2) == "/c" && end.substr(0, 2) == end.substr(4, 2);
}

struct PythonFrame {
  std::string file;  // UTF-8, as in co_filename.
  std::string function;
  uint32_t line = 0;  // 0 if the instruction has none.
  // Its function takes any arguments, and is nested or a __call__, as a decorator's is.
  bool is_wrapper = false;
  uint32_t cell = 0;        // The notebook's cell that it is in, or 0.
  std::string source = {};  // Only of a cell, which has no file to quote from.

  bool operator==(const PythonFrame&) const = default;
};

}  // namespace gpuguard
