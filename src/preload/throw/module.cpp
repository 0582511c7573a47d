#include "preload/throw/module.h"

#include <cstring>

#include "base/at_start.h"

namespace gpuguard::unwind {

GPUGUARD_AT_START std::optional<Module> Module::Containing(uintptr_t address) {
  const std::optional<LoadedObject> object = ObjectAt(address);
  return object ? std::optional(Module(*object)) : std::nullopt;
}

GPUGUARD_AT_START std::optional<Module> Module::Exporting(const char* name) {
  std::optional<Module> found;
  HoldObjects([&](const LinkMaps& maps) {
    for (const link_map* map = maps.First(); map != nullptr && !found; map = maps.After(map)) {
      if (DynamicSection(*map).Find(name, "")) {
        found = Containing(reinterpret_cast<uintptr_t>(map->l_ld));
      }
    }
  });
  return found;
}

uintptr_t Module::FrameIndex() const {
  for (const Elf64_Phdr& segment : object_.segments) {
    if (segment.p_type == PT_GNU_EH_FRAME) return object_.bias + segment.p_vaddr;
  }
  return 0;
}

GPUGUARD_AT_START uintptr_t Module::Export(const char* name) const {
  const std::optional<Definition> found = dynamic_.Find(name, "");
  return found ? reinterpret_cast<uintptr_t>(found->address) : 0;
}

template <class Predicate>
const Elf64_Rela* Module::FindRelocation(Predicate wanted) const {
  for (const std::span<const Elf64_Rela> table : dynamic_.Relocations()) {
    for (const Elf64_Rela& relocation : table) {
      if (wanted(relocation)) return &relocation;
    }
  }
  return nullptr;
}

bool Module::Imports(std::string_view name) const {
  return FindRelocation([&](const Elf64_Rela& each) { return dynamic_.NameOf(each) == name; }) !=
         nullptr;
}

std::string_view Module::NameOfSlot(uintptr_t slot) const {
  const Elf64_Rela* found =
      FindRelocation([&](const Elf64_Rela& each) { return object_.bias + each.r_offset == slot; });
  return found != nullptr ? dynamic_.NameOf(*found) : std::string_view();
}

std::span<const uint8_t> Module::RestOfSegment(uintptr_t address, uint32_t flags) const {
  const Elf64_Phdr* segment = object_.SegmentAt(address);
  if (segment == nullptr || (segment->p_flags & flags) != flags) return {};
  return {reinterpret_cast<const uint8_t*>(address),
          object_.bias + segment->p_vaddr + segment->p_memsz - address};
}

std::span<const uint8_t> Module::DataAt(uintptr_t address) const {
  return RestOfSegment(address, PF_R);
}

std::span<const uint8_t> Module::CodeAt(uintptr_t address) const {
  return RestOfSegment(address, PF_R | PF_X);
}

const char* Module::FindString(const char* text) const {
  // Every linker puts .rodata in the segment that holds the unwind tables.
  const Elf64_Phdr* segment = object_.SegmentAt(FrameIndex());
  if (segment == nullptr) return nullptr;
  const auto* start = reinterpret_cast<const void*>(object_.bias + segment->p_vaddr);
  return static_cast<const char*>(memmem(start, segment->p_filesz, text, strlen(text) + 1));
}

}  // namespace gpuguard::unwind
