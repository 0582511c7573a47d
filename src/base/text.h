#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gpuguard {

inline void AppendTo(std::string& out, std::string_view text) { out += text; }
inline void AppendTo(std::string& out, char letter) { out += letter; }
void AppendTo(std::string& out, std::integral auto number) { out += std::to_string(number); }

// Joins text and whole numbers. Streams are avoided: the host's locale must not reach our output.
template <class... Parts>
std::string Cat(const Parts&... parts) {
  std::string out;
  (AppendTo(out, parts), ...);
  return out;
}

std::string Hex(uint64_t value);
std::string HumanBytes(uint64_t bytes);
std::string HumanDuration(uint64_t nanoseconds);
// "1 block", "2 blocks"; `plural` is needed only where adding an s is wrong.
std::string Count(uint64_t count, std::string_view noun, std::string_view plural = {});

// Writes control characters, direction overrides and invalid UTF-8 as \xNN, so that a kernel name
// or a path cannot steer a terminal or forge a line.
std::string Printable(std::string_view text);
// Cuts to at most `limit` bytes, between characters, and marks the cut.
std::string Shorten(std::string_view text, size_t limit);
// Quotes for a POSIX shell, only where needed.
std::string ShellQuote(std::string_view text);

// Adds spaces up to `width` bytes.
std::string Padded(std::string_view text, size_t width);
std::string Lower(std::string_view text);  // ASCII only.
// Leaves out empty ones.
std::vector<std::string> Words(std::string_view text, std::string_view separators);

std::string_view Trim(std::string_view text);
std::string_view BaseName(std::string_view path);
inline bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
bool ContainsAny(std::string_view text, std::initializer_list<std::string_view> parts);
bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> prefixes);
std::string Join(const std::vector<std::string>& parts, std::string_view separator);

}  // namespace gpuguard
