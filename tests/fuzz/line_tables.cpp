// Input: a first line, an offset into the bytecode and a string's state bits; the rest serves both
// as a line table and as that string's characters. The objects around it are sound, as CPython's
// are, but code.replace(co_linetable=...) accepts any bytes.

#include <vector>

#include "preload/stacks/python_objects.h"
#include "tests/fuzz/target.h"

namespace gpuguard::fuzz {
namespace {

using stacks::PythonLayout;

template <class T>
void Put(std::vector<char>& object, int offset, T value) {
  std::memcpy(object.data() + offset, static_cast<const void*>(&value), sizeof(T));
}

// Ends with `content`, so that a read past that is seen.
std::vector<char> Object(const PythonLayout& layout, int start, std::string_view content,
                         size_t length) {
  std::vector<char> object(start + content.size());
  content.copy(object.data() + start, content.size());
  Put(object, layout.object_length(), length);
  return object;
}

void DecodeLine(const PythonLayout& layout, int first, int offset, std::string_view table) {
  const std::vector<char> bytes = Object(layout, layout.bytes_data(), table, table.size());
  std::vector<char> code(layout.code_size);
  Put(code, layout.code_first_line, first);
  Put(code, layout.code_lines, bytes.data());
  const uint32_t line = stacks::PythonLine(layout, code.data(), offset);
  Require(offset >= 0 || line == static_cast<uint32_t>(std::max(first, 0)),
          "a frame that has not started is on its first line");
}

void DecodeText(const PythonLayout& layout, uint8_t state, std::string_view characters) {
  const size_t length = characters.size() / std::max(state & 7, 1);
  const bool compact = (state & 8) != 0;
  const bool ascii = (state & 16) != 0;
  const char* elsewhere = characters.data();
  const std::string_view pointer(reinterpret_cast<const char*>(&elsewhere), sizeof(void*));
  std::vector<char> text =
      Object(layout, compact && ascii ? layout.text_ascii_size : layout.text_compact_size,
             compact ? characters : pointer, length);
  Put(text, layout.text_state(), uint32_t{state} << layout.text_kind_shift);
  Require(stacks::PythonText(layout, text.data()).size() <= 4 * length,
          "a character takes four bytes at most");
}

void Run(std::string_view input) {
  const auto first = Take<int32_t>(input);
  const auto offset = Take<int32_t>(input);
  const auto state = Take<uint8_t>(input);
  const std::span layouts = stacks::kPythonLayouts;
  for (const PythonLayout& layout : layouts) DecodeLine(layout, first, offset, input);
  DecodeText(layouts[(state >> 5) % layouts.size()], state, input);
}

}  // namespace
}  // namespace gpuguard::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  gpuguard::fuzz::Run(gpuguard::fuzz::View(data, size));
  return 0;
}
