#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "log/format.h"

// The kinds of section, and a reader's check of the directory.
namespace gpuguard::log {

// How long what a section refers to stays in the heap.
enum class References { kNone, kFindings, kWhileThereIsRoom };

struct SectionType {
  SectionId id;
  std::string_view content;  // In a user's words.
  uint32_t record_size;
  uint32_t share;  // Of the log, in 1,024ths; 0 if that is decided otherwise.
  References references = References::kNone;
  bool fills_in_order = false;  // Its `used` says how far it has been written.
};

// In the order in which they lie in the file.
std::span<const SectionType> SectionTypes();
std::string_view ContentOf(SectionId id);
// The start of a sound section, behind which it is blank.
std::span<const char> WrittenPart(std::span<const char> log, const Header& header, SectionId id);

// Shortens or empties each section that does not lie soundly within the `size` bytes that there
// are. Returns a sentence for each loss.
std::vector<std::string> MendSections(Header& header, uint64_t size,
                                      uint64_t header_size = kHeaderSize);

}  // namespace gpuguard::log
