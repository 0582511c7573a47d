#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "log/format.h"
#include "support/frames.h"

namespace gpuguard::log {

struct NativeFrame {
  std::optional<Module> module;  // Empty for generated code.
  uint64_t offset = 0;
};

template <class Frame>
struct Stack {
  std::vector<Frame> frames;  // Innermost first.
  bool truncated = false;
};

// Follows references into a heap. One that leads nowhere gives an empty answer.
class HeapView {
 public:
  HeapView() = default;
  explicit HeapView(std::string_view bytes) : bytes_(bytes) {}

  std::string Text(Ref ref) const;
  Stack<NativeFrame> Native(Ref ref) const;
  Stack<PythonFrame> Python(Ref ref) const;
  // Oldest first.
  std::vector<std::string> Notices(Ref newest) const;

 private:
  template <class Record>
  std::optional<Record> At(Ref ref) const;
  template <class Record, class Frame, class Convert>
  Stack<Frame> Walk(Ref ref, Convert convert) const;

  std::string_view bytes_;
};

}  // namespace gpuguard::log
