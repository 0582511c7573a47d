#include "tests/sim/driver/coredump.h"

#include <elf.h>
#include <unistd.h>

#include <cstring>
#include <ctime>
#include <fstream>

#include "tests/sim/driver/shape.h"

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

  // A table of `rows` rows, which belongs to the first row of `parent`. `type` counts from
  // SHT_LOUSER, and `words` are its start.
  uint32_t AddTable(const std::string& name, uint32_t type, uint32_t parent, size_t row_bytes,
                    std::vector<uint32_t> words, size_t rows = 1) {
    Elf64_Shdr section{};
    section.sh_type = SHT_LOUSER + type;
    section.sh_link = parent;
    section.sh_entsize = row_bytes;
    words.resize(rows * row_bytes / sizeof(uint32_t));
    return Add(".cudbg." + name, section,
               {reinterpret_cast<const char*>(words.data()), rows * row_bytes});
  }

  uint32_t AddStrings(const std::string& strings) {
    Elf64_Shdr section{};
    section.sh_type = SHT_STRTAB;
    return Add(".strtab", section, '\0' + strings + '\0');
  }

  std::string Finish(uint16_t type) {
    constexpr uint32_t kFlagsOfSm90 = 0x5a055a;
    Elf64_Shdr names{};
    names.sh_type = SHT_STRTAB;
    Elf64_Ehdr header{};
    header.e_shstrndx = Add(".shstrtab", names, names_ + ".shstrtab" + '\0');
    std::memcpy(header.e_ident, ELFMAG "\2\1\1\x33\7", SELFMAG + 5);
    header.e_version = EV_CURRENT;
    header.e_flags = type == ET_CORE ? 0 : kFlagsOfSm90;
    header.e_ehsize = sizeof header;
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
  text.sh_type = SHT_PROGBITS;
  text.sh_flags = SHF_ALLOC | SHF_EXECINSTR;
  text.sh_addr = fault.entry;
  const uint16_t index = cubin.Add(".text." + fault.kernel, text, std::string(kCodeBytes, '\0'));
  Elf64_Shdr symbols{};
  symbols.sh_type = SHT_SYMTAB;
  symbols.sh_link = cubin.AddStrings(fault.kernel);
  symbols.sh_info = 1;
  symbols.sh_entsize = sizeof(Elf64_Sym);
  const Elf64_Sym kernel{1,         ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0x10, index, fault.entry,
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
  constexpr uint32_t kRegisters = 16;
  constexpr uint32_t kPredicates = 8;
  constexpr size_t kSmWords = 12;

  // The rows are those of cuda-gdb's cudacoredump.h. Every name is the one string.
  ElfWriter dump;
  const uint32_t device = dump.AddTable("devtbl", 9, 0, 88,
                                        {1, 0, 1, 0, 1, 0, low(device_id), 0, 0, kMultiprocessors,
                                         64, 32, 255, kPredicates, 9, 0, 16});
  const uint32_t context =
      dump.AddTable("ctxtbl", 10, device, 40, {1, 0, 0, 0, 0, 0, 0, 0, 0, thread});
  Elf64_Shdr image{};
  image.sh_type = SHT_LOUSER + 7;
  image.sh_link = dump.AddTable("modtbl", 16, context, 8, {1});
  dump.Add(".cudbg.relfimg", image, CubinOf(fault));
  if (fault.warp_lives) {
    std::vector<uint32_t> row = {1, 0, 1, 0, 1, 0, low(fault.entry), high(fault.entry), 1};
    row.resize(14);
    row.insert(row.end(),
               {2, 0, 2, kRegisters, grid.x, grid.y, grid.z, block.x, block.y, block.z, 0, thread});
    dump.AddTable("gridtbl", 12, device, 136, row);
  }
  std::vector<uint32_t> sms = {0, 0, fault.exception, has_pc, low(fault.pc), high(fault.pc)};
  sms.resize(kMultiprocessors * kSmWords);
  for (int sm = 0; sm < kMultiprocessors; ++sm) sms[sm * kSmWords] = sm;
  const uint32_t sm =
      dump.AddTable("smtbl", 11, device, kSmWords * sizeof(uint32_t), sms, kMultiprocessors);
  if (fault.warp_lives) {
    const uint32_t warp =
        dump.AddTable("wptbl", 14, dump.AddTable("ctatbl", 13, sm, 56, {1}), 64,
                      {low(fault.pc), high(fault.pc), 0, 1, 1, 0, has_pc, 0, kRegisters});
    const uint64_t next = fault.pc + 16;
    const uint32_t lane = dump.AddTable(
        "lntbl", 15, warp, 56,
        {low(next), high(next), low(next - fault.entry), 0, 0, 0, 0, 0, fault.exception});
    dump.AddTable("regs", 5, lane, 4, {}, kRegisters);
    dump.AddTable("pred", 17, lane, 4, {}, kPredicates);
  }
  dump.AddTable("meta", 22, 0, 32, {1, 0, 580, 0, 13, 0, fault.flags, low(time(nullptr))});
  dump.AddStrings("sm_90");
  std::ofstream(path, std::ios::binary) << dump.Finish(ET_CORE);
}

}  // namespace gpuguard::sim
