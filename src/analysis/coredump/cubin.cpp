#include "analysis/coredump/cubin.h"

#include "analysis/coredump/line_table.h"

namespace gpuguard::coredump {
namespace {

constexpr uint8_t kKernelMark = 0x10;  // In a symbol's st_other.

struct Text {
  uint32_t index;
  Elf64_Shdr header;
};

// Code that was never loaded has no address.
std::optional<Text> TextAt(uint64_t pc, const ElfImage& cubin) {
  std::optional<Text> text;
  cubin.ForEachSection([&](uint32_t index, const Elf64_Shdr& section) {
    if ((section.sh_flags & SHF_EXECINSTR) != 0 && section.sh_addr != 0 &&
        pc - section.sh_addr < section.sh_size) {
      text = {index, section};
    }
  });
  return text;
}

// Gives the function that holds `pc`. A callee in a kernel's section is named `$KERNEL$CALLEE`.
std::string ReadSymbols(uint64_t pc, const Text& text, const ElfImage& cubin,
                        const Elf64_Shdr& table, Location& location) {
  const std::string symbols = cubin.Read(table);
  std::optional<uint32_t> callee;
  for (size_t at = 0; at < symbols.size(); at += sizeof(Elf64_Sym)) {
    const auto symbol = RecordAt<Elf64_Sym>(symbols, at);
    if (symbol.st_shndx != text.index || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
    const uint64_t base = text.header.sh_addr;
    const uint64_t start = symbol.st_value < base ? base + symbol.st_value : symbol.st_value;
    if ((symbol.st_other & kKernelMark) != 0) location.is_kernel = true;
    if (start != base && pc - start < symbol.st_size) callee = symbol.st_name;
  }
  if (!callee) return location.owner;
  const std::string name(StringAt(cubin.Read(cubin.Section(table.sh_link)), *callee));
  return name.substr(name.rfind('$') + 1);
}

}  // namespace

std::optional<Location> Locate(uint64_t pc, const ElfImage& cubin) {
  constexpr std::string_view kTextPrefix = ".text.";
  const std::optional<Text> text = TextAt(pc, cubin);
  if (!text) return std::nullopt;
  const std::string names = cubin.SectionNames();
  const std::string_view name = StringAt(names, text->header.sh_name);
  if (!name.starts_with(kTextPrefix)) return std::nullopt;

  Elf64_Shdr symbols{};
  Elf64_Shdr lines{};
  Elf64_Shdr strings{};
  cubin.ForEachSection([&](uint32_t /*index*/, const Elf64_Shdr& section) {
    const auto is_named = [&](std::string_view wanted) {
      return section.sh_name < names.size() &&
             StringAt(std::string_view(names).substr(section.sh_name, wanted.size() + 1), 0) ==
                 wanted;
    };
    if (section.sh_type == SHT_SYMTAB) symbols = section;
    if (is_named(".debug_line")) lines = section;
    if (is_named(".debug_str")) strings = section;
  });
  Location location{.owner = std::string(name.substr(kTextPrefix.size())),
                    .offset = pc - text->header.sh_addr,
                    .site = LinesAt(pc, cubin.Read(lines), cubin.Read(strings))};
  const std::string function = ReadSymbols(pc, *text, cubin, symbols, location);
  if (location.site.empty()) location.site.emplace_back();
  if (location.site.back().function.empty()) location.site.back().function = function;
  return location;
}

}  // namespace gpuguard::coredump
