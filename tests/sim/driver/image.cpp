// NVIDIA documents PTX alone. The other two formats are as nvcc 12 and 13 write them.
#include "tests/sim/driver/image.h"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <sstream>
#include <string_view>

#include "tests/sim/driver/shape.h"
#include "tests/sim/model/diagnostics.h"

namespace gpuguard::sim {
namespace {

constexpr char kWrapperMagic[] = "\xb1\x43\x62\x46";
constexpr char kFatMagic[] = "\x50\xed\x55\xba";

struct FatHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t bytes;
};

struct FatEntry {
  static constexpr uint16_t kPtx = 1;
  static constexpr uint16_t kCubin = 2;
  static constexpr uint64_t kLz4 = 0x2000;
  static constexpr uint64_t kZstd = 0x8000;

  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t bytes;
  uint32_t packed_bytes;
  uint32_t unknown[2];
  uint32_t architecture;
  uint64_t name;
  uint64_t flags;
  uint64_t reserved;
  uint64_t unpacked_bytes;
};

// The head of a record in a cubin's section .nv.info.KERNEL.
struct Attribute {
  static constexpr uint8_t kHasPayload = 4;
  static constexpr uint8_t kParameter = 0x17;
  static constexpr uint8_t kLargeParameter = 0x45;

  uint8_t format;
  uint8_t kind;
  uint16_t bytes;
};

struct ParameterRecord {
  uint32_t unknown;
  uint16_t ordinal;
  uint16_t offset;
  uint32_t size_and_flags;
};

template <class T>
T ReadAt(const char* place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

// Stops at the end of a short text.
bool HasMagic(const char* image, const char* magic) { return std::strncmp(image, magic, 4) == 0; }

// Each declaration is like `.param .u64 name` or `.param .align 8 .b8 name[24]`.
std::vector<Parameter> ReadDeclarations(std::string_view list) {
  std::vector<Parameter> parameters;
  std::istringstream words{std::string(list)};
  size_t end = 0;
  size_t alignment = 0;
  size_t unit = 0;
  for (std::string word; words >> word;) {
    if (word == ".param") {
      alignment = unit = 0;
    } else if (word == ".align") {
      size_t value = 0;
      words >> value;
      // After the type, it describes what a pointer points to.
      if (unit == 0) alignment = value;
    } else if (word[0] == '.') {
      if (unit == 0 && word.size() > 2) unit = std::strtoul(&word[2], nullptr, 10) / 8;
    } else if (unit != 0) {
      const size_t bracket = word.find('[');
      const size_t count =
          bracket == std::string::npos ? 1 : std::strtoul(&word[bracket + 1], nullptr, 10);
      alignment = std::max(alignment, unit);
      parameters.push_back({(end + alignment - 1) / alignment * alignment, unit * count});
      end = parameters.back().offset + parameters.back().size;
      unit = 0;
    }
  }
  return parameters;
}

Layouts ReadPtx(std::string_view text) {
  constexpr std::string_view kEntry = ".entry ";
  Layouts layouts;
  for (size_t at = 0; (at = text.find(kEntry)) != std::string_view::npos;) {
    text.remove_prefix(at + kEntry.size());
    const size_t open = text.find_first_of("({");
    if (open == std::string_view::npos || text[open] != '(') continue;
    layouts.emplace(text.substr(0, text.find_first_of("( \t\r\n")),
                    ReadDeclarations(text.substr(open + 1, text.find(')', open) - open - 1)));
  }
  return layouts;
}

std::vector<Parameter> ReadAttributes(const char* next, const char* end) {
  std::vector<Parameter> parameters;
  while (next < end) {
    const auto attribute = ReadAt<Attribute>(next);
    next += sizeof attribute;
    if (attribute.format != Attribute::kHasPayload) continue;
    if (attribute.kind == Attribute::kParameter || attribute.kind == Attribute::kLargeParameter) {
      const auto record = ReadAt<ParameterRecord>(next);
      const size_t size = attribute.kind == Attribute::kParameter ? record.size_and_flags >> 18
                                                                  : record.size_and_flags & 0xffff;
      parameters.resize(std::max<size_t>(parameters.size(), record.ordinal + 1));
      parameters[record.ordinal] = {record.offset, size};
    }
    next += attribute.bytes;
  }
  return parameters;
}

Layouts ReadCubin(const char* image) {
  constexpr std::string_view kPrefix = ".nv.info.";
  const auto header = ReadAt<Elf64_Ehdr>(image);
  const auto section = [&](size_t index) {
    return ReadAt<Elf64_Shdr>(image + header.e_shoff + index * header.e_shentsize);
  };
  const char* names = image + section(header.e_shstrndx).sh_offset;
  Layouts layouts;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const std::string_view name = names + section(i).sh_name;
    if (!name.starts_with(kPrefix)) continue;
    const char* begin = image + section(i).sh_offset;
    layouts.emplace(name.substr(kPrefix.size()), ReadAttributes(begin, begin + section(i).sh_size));
  }
  return layouts;
}

template <class Signature>
Signature* Import(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (function == nullptr) Fail("cannot unpack a fat binary: %s", dlerror());
  return reinterpret_cast<Signature*>(function);
}

Layouts ReadEntry(const char* place) {
  const auto entry = ReadAt<FatEntry>(place);
  const char* data = place + entry.header_bytes;
  size_t bytes = entry.bytes;
  std::unique_ptr<char[]> unpacked;
  if ((entry.flags & (FatEntry::kLz4 | FatEntry::kZstd)) != 0) {
    unpacked = std::make_unique_for_overwrite<char[]>(entry.unpacked_bytes);
    if ((entry.flags & FatEntry::kZstd) != 0) {
      bytes = Import<size_t(void*, size_t, const void*, size_t)>("libzstd.so.1", "ZSTD_decompress")(
          unpacked.get(), entry.unpacked_bytes, data, entry.packed_bytes);
    } else {
      bytes = Import<int(const char*, char*, int, int)>("liblz4.so.1", "LZ4_decompress_safe")(
          data, unpacked.get(), static_cast<int>(entry.packed_bytes),
          static_cast<int>(entry.unpacked_bytes));
    }
    if (bytes != entry.unpacked_bytes) Fail("a fat binary is packed in a way that is not known");
    data = unpacked.get();
  }
  return entry.kind == FatEntry::kCubin ? ReadCubin(data) : ReadPtx({data, bytes});
}

// A kernel has one layout on every architecture, so any entry will do.
Layouts ReadFatBinary(const char* image) {
  const auto header = ReadAt<FatHeader>(image);
  const char* best = nullptr;
  int best_rank = -1;
  const char* next = image + header.header_bytes;
  for (const char* end = next + header.bytes; next < end;) {
    const auto entry = ReadAt<FatEntry>(next);
    const int rank = entry.kind == FatEntry::kCubin ? 1 + (entry.architecture == kArchitecture)
                     : entry.kind == FatEntry::kPtx ? 0
                                                    : -1;
    if (rank > best_rank) {
      best = next;
      best_rank = rank;
    }
    next += entry.header_bytes + entry.bytes;
  }
  return best != nullptr ? ReadEntry(best) : Layouts{};
}

}  // namespace

Layouts ReadLayouts(const void* image) {
  const char* bytes = static_cast<const char*>(image);
  if (HasMagic(bytes, kWrapperMagic)) bytes = ReadAt<const char*>(bytes + 8);
  if (HasMagic(bytes, kFatMagic)) return ReadFatBinary(bytes);
  return HasMagic(bytes, ELFMAG) ? ReadCubin(bytes) : ReadPtx(bytes);
}

}  // namespace gpuguard::sim
