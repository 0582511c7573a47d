#include "base/build_id.h"

#include <elf.h>

#include <cstring>

namespace gpuguard {

std::string HexDigits(std::string_view bytes) {
  constexpr char kDigits[] = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) {
    hex += kDigits[byte >> 4];
    hex += kDigits[byte & 15];
  }
  return hex;
}

std::string BuildIdInNotes(std::string_view notes, uint64_t alignment) {
  constexpr std::string_view kOwner(ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU));
  const uint64_t step = alignment == 8 ? 8 : 4;
  const auto align = [&](uint64_t offset) { return (offset + step - 1) & -step; };
  Elf64_Nhdr note;
  for (uint64_t at = 0; at + sizeof(note) <= notes.size();) {
    std::memcpy(&note, notes.data() + at, sizeof(note));
    const uint64_t owner = at + sizeof(note);
    const uint64_t content = align(owner + note.n_namesz);
    if (content + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(owner, note.n_namesz) == kOwner) {
      return HexDigits(notes.substr(content, note.n_descsz));
    }
    at = align(content + note.n_descsz);
  }
  return {};
}

}  // namespace gpuguard
