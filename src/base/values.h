#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Values as people type them. Case and surrounding spaces never matter.
namespace gpuguard {

// Splits at commas, and trims. One inside a template's or a function's arguments belongs to the
// name.
std::vector<std::string_view> ItemsOf(std::string_view text);
// Quotes survive in the environment files of some container tools.
std::string_view Unquoted(std::string_view value);
std::optional<bool> ParseSwitch(std::string_view text);
std::optional<uint64_t> ParseWhole(std::string_view text);
// Bytes. K, KB and KiB all mean 1024.
std::optional<uint64_t> ParseSize(std::string_view text);
// Nanoseconds. A bare number is in seconds.
std::optional<uint64_t> ParseDuration(std::string_view text);

// The fewest letters to add, drop, change or swap.
size_t EditDistance(std::string_view a, std::string_view b);

}  // namespace gpuguard
