#include "preload/throw/module.h"

#include <algorithm>
#include <cstring>

#include "base/forks.h"

namespace gpuguard::unwind {
namespace {

const Elf64_Dyn* DynamicEntries(const dl_phdr_info& info) {
  const std::span headers(info.dlpi_phdr, info.dlpi_phnum);
  const auto header = std::ranges::find(headers, PT_DYNAMIC, &Elf64_Phdr::p_type);
  if (header == headers.end()) return nullptr;
  return reinterpret_cast<const Elf64_Dyn*>(info.dlpi_addr + header->p_vaddr);
}

}  // namespace

Module::Module(const dl_phdr_info& info)
    : bias_(info.dlpi_addr),
      headers_(info.dlpi_phdr, info.dlpi_phnum),
      dynamic_(bias_, DynamicEntries(info)) {}

template <class Predicate>
std::optional<Module> Module::Find(Predicate wanted) {
  struct Search {
    Predicate wanted;
    std::optional<Module> found;
  } search{wanted, std::nullopt};
  const ForkDelay delay;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        auto& state = *static_cast<Search*>(data);
        const Module module(*info);
        if (state.wanted(module)) state.found = module;
        return state.found ? 1 : 0;
      },
      &search);
  return search.found;
}

std::optional<Module> Module::Containing(uintptr_t address) {
  return Find([address](const Module& module) { return module.SegmentAt(address) != nullptr; });
}

std::optional<Module> Module::Exporting(const char* name) {
  return Find([name](const Module& module) { return module.Export(name) != 0; });
}

const Elf64_Phdr* Module::SegmentAt(uintptr_t address) const {
  for (const Elf64_Phdr& header : headers_) {
    if (header.p_type == PT_LOAD && address - bias_ - header.p_vaddr < header.p_memsz) {
      return &header;
    }
  }
  return nullptr;
}

uintptr_t Module::Export(const char* name) const {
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
      FindRelocation([&](const Elf64_Rela& each) { return bias_ + each.r_offset == slot; });
  return found != nullptr ? dynamic_.NameOf(*found) : std::string_view();
}

std::span<const uint8_t> Module::RestOfSegment(uintptr_t address, uint32_t flags) const {
  const Elf64_Phdr* segment = SegmentAt(address);
  if (segment == nullptr || (segment->p_flags & flags) != flags) return {};
  return {reinterpret_cast<const uint8_t*>(address),
          bias_ + segment->p_vaddr + segment->p_memsz - address};
}

std::span<const uint8_t> Module::DataAt(uintptr_t address) const {
  return RestOfSegment(address, PF_R);
}

std::span<const uint8_t> Module::CodeAt(uintptr_t address) const {
  return RestOfSegment(address, PF_R | PF_X);
}

const char* Module::FindString(const char* text) const {
  for (const Elf64_Phdr& header : headers_) {
    // Every linker puts .rodata in the segment that holds the unwind tables.
    if (header.p_type != PT_GNU_EH_FRAME) continue;
    const Elf64_Phdr* segment = SegmentAt(bias_ + header.p_vaddr);
    if (segment == nullptr) break;
    return static_cast<const char*>(memmem(reinterpret_cast<const void*>(bias_ + segment->p_vaddr),
                                           segment->p_filesz, text, strlen(text) + 1));
  }
  return nullptr;
}

}  // namespace gpuguard::unwind
