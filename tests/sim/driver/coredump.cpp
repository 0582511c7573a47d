#include "tests/sim/driver/coredump.h"

#include <elf.h>
#include <unistd.h>

#include <cstring>
#include <ctime>
#include <fstream>

namespace gpuguard::sim {
namespace {

template <class Record>
std::string BytesOf(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

class ElfWriter {
 public:
  uint32_t Add(const std::string& name, Elf64_Shdr section, const std::string& content) {
    section.sh_name = names_.size();
    section.sh_offset = sizeof(Elf64_Ehdr) + body_.size();
    section.sh_size = content.size();
    names_ += name + '\0';
    body_ += content;
    table_ += BytesOf(section);
    return count_++;
  }

  // A table of one row, which belongs to the first row of `parent`. `type` counts from SHT_LOUSER.
  uint32_t AddRow(uint32_t type, uint32_t parent, size_t bytes, std::vector<uint32_t> words) {
    Elf64_Shdr section{};
    section.sh_type = SHT_LOUSER + type;
    section.sh_link = parent;
    section.sh_entsize = bytes;
    words.resize(bytes / sizeof(uint32_t));
    return Add(".cudbg", section, {reinterpret_cast<const char*>(words.data()), bytes});
  }

  std::string Finish(uint16_t type) {
    Elf64_Shdr names{};
    names.sh_type = SHT_STRTAB;
    Elf64_Ehdr header{};
    header.e_shstrndx = Add("", names, std::string(names_));
    std::memcpy(header.e_ident, ELFMAG "\2\1\1", SELFMAG + 3);
    header.e_type = type;
    header.e_machine = EM_CUDA;
    header.e_shoff = sizeof header + body_.size();
    header.e_shentsize = sizeof(Elf64_Shdr);
    header.e_shnum = count_;
    return BytesOf(header) + body_ + table_;
  }

 private:
  std::string names_ = {'\0'};
  std::string body_;
  std::string table_ = BytesOf(Elf64_Shdr{});
  uint32_t count_ = 1;
};

std::string CubinOf(const DumpedFault& fault) {
  constexpr size_t kCodeBytes = 0x180;
  ElfWriter cubin;
  Elf64_Shdr text{};
  text.sh_flags = SHF_ALLOC | SHF_EXECINSTR;
  text.sh_addr = fault.entry;
  const uint16_t index = cubin.Add(".text." + fault.kernel, text, std::string(kCodeBytes, '\0'));
  Elf64_Shdr symbols{};
  symbols.sh_type = SHT_SYMTAB;
  const Elf64_Sym kernel{0,         ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0x10, index, fault.entry,
                         kCodeBytes};
  cubin.Add(".symtab", symbols, BytesOf(Elf64_Sym{}) + BytesOf(kernel));
  return cubin.Finish(ET_EXEC);
}

}  // namespace

void WriteDump(const std::string& path, const DumpedFault& fault) {
  constexpr uint32_t kAssert = 12;
  const auto low = [](uint64_t value) { return static_cast<uint32_t>(value); };
  const auto high = [](uint64_t value) { return static_cast<uint32_t>(value >> 32); };
  const uint32_t thread = getpid();
  const uint32_t has_pc = fault.exception != kAssert ? 1 : 0;
  const auto& [device_id, grid, block, arguments] = fault.launch;

  ElfWriter dump;
  const uint32_t device = dump.AddRow(9, 0, 88, {0, 0, 0, 0, 0, 0, low(device_id)});
  const uint32_t context = dump.AddRow(10, device, 40, {1, 0, 0, 0, 0, 0, 0, 0, 0, thread});
  Elf64_Shdr image{};
  image.sh_type = SHT_LOUSER + 7;
  image.sh_link = dump.AddRow(16, context, 8, {1});
  dump.Add(".cudbg.relfimg", image, CubinOf(fault));
  const uint32_t sm =
      dump.AddRow(11, device, 48, {0, 0, fault.exception, has_pc, low(fault.pc), high(fault.pc)});
  if (fault.warp_lives) {
    std::vector<uint32_t> row = {1, 0, 1, 0, 0, 0, low(fault.entry), high(fault.entry)};
    row.resize(18);
    row.insert(row.end(), {grid.x, grid.y, grid.z, block.x, block.y, block.z, 0, thread});
    dump.AddRow(12, device, 136, row);
    const uint32_t warp = dump.AddRow(14, dump.AddRow(13, sm, 56, {1}), 64,
                                      {low(fault.pc), high(fault.pc), 0, 1, 1, 0, has_pc});
    const uint64_t next = fault.pc + 16;
    dump.AddRow(15, warp, 56, {low(next), high(next), 0, 0, 0, 0, 0, 0, fault.exception});
  }
  dump.AddRow(22, 0, 32, {0, 0, 580, 0, 13, 0, fault.flags, low(time(nullptr))});
  std::ofstream(path, std::ios::binary) << dump.Finish(ET_CORE);
}

}  // namespace gpuguard::sim
