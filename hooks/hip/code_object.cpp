#include "hooks/hip/code_object.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

namespace gpuguard::hooks {
namespace {

constexpr std::string_view kBundleMagic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr std::string_view kNoteOwner{"AMDGPU", sizeof "AMDGPU"};
constexpr uint32_t kMetadataNote = 32;  // NT_AMDGPU_METADATA

// Empty unless all of it is there.
std::string_view Part(std::string_view bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset ? bytes.substr(offset, size) : "";
}

// Past the end it gives zeros, and remembers that it did.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view Take(uint64_t size) {
    if (size > rest_.size()) Spoil();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <class T>
  T Take() {
    T value{};
    Take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  void Spoil() {
    rest_ = "";
    good_ = false;
  }
  bool good() const { return good_; }
  bool empty() const { return rest_.empty(); }

 private:
  std::string_view rest_;
  bool good_ = true;
};

// The start of one MessagePack value.
struct Token {
  std::optional<uint64_t> number = {};
  std::string_view text = {};
  uint64_t children = 0;  // For a map, keys and values both count.
};

uint64_t BigEndian(Cursor& in, size_t size) {
  uint64_t number = 0;
  for (const char byte : in.Take(size)) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

Token Next(Cursor& in) {
  const auto tag = in.Take<uint8_t>();
  if (tag < 0x80) return {.number = tag};
  if (tag < 0x90) return {.children = uint64_t{2} * (tag & 0x0f)};
  if (tag < 0xa0) return {.children = tag & 0x0fU};
  if (tag < 0xc0) return {.text = in.Take(tag & 0x1f)};
  if (tag >= 0xc4 && tag <= 0xc6) return {.text = in.Take(BigEndian(in, 1 << (tag - 0xc4)))};
  if (tag >= 0xcc && tag <= 0xcf) return {.number = BigEndian(in, 1 << (tag - 0xcc))};
  if (tag >= 0xd9 && tag <= 0xdb) return {.text = in.Take(BigEndian(in, 1 << (tag - 0xd9)))};
  if (tag == 0xdc || tag == 0xdd) return {.children = BigEndian(in, 2 << (tag - 0xdc))};
  if (tag == 0xde || tag == 0xdf) return {.children = 2 * BigEndian(in, 2 << (tag - 0xde))};
  // Floats and signed numbers are passed over, as are nil and the booleans.
  if (tag == 0xca || tag == 0xcb) {
    in.Take(4 << (tag - 0xca));
  } else if (tag >= 0xd0 && tag <= 0xd3) {
    in.Take(1 << (tag - 0xd0));
  } else if (tag > 0xc3 && tag < 0xe0) {
    in.Spoil();
  }
  return {};
}

// Passes over all that is nested in the value.
Token Whole(Cursor& in) {
  const Token token = Next(in);
  for (uint64_t left = token.children; left != 0 && in.good(); --left) left += Next(in).children;
  return token;
}

// `read` consumes one item of an array.
template <class Read>
void ForEachItem(Cursor& in, Read read) {
  for (uint64_t left = Next(in).children; left != 0 && in.good(); --left) read();
}

// `read` consumes the value of one key of a map.
template <class Read>
void ForEachKey(Cursor& in, Read read) {
  for (uint64_t left = Next(in).children / 2; left != 0 && in.good(); --left) read(Whole(in).text);
}

std::optional<Layout> ReadArguments(Cursor& in) {
  Layout layout;
  bool usable = true;
  ForEachItem(in, [&] {
    uint64_t offset = UINT64_MAX;
    uint64_t size = UINT64_MAX;
    std::string_view kind;
    uint16_t pointer = 1;
    ForEachKey(in, [&](std::string_view key) {
      const Token value = Whole(in);
      if (key == ".offset") offset = value.number.value_or(UINT64_MAX);
      if (key == ".size") size = value.number.value_or(UINT64_MAX);
      if (key == ".value_kind") kind = value.text;
      if (key != ".access" && key != ".actual_access") return;
      if (value.text == "read_only") pointer |= log::kReadOnlyPointer;
      if (value.text == "write_only") pointer |= log::kWriteOnlyPointer;
    });
    if (kind.starts_with("hidden_")) return;
    usable = usable && !kind.empty() && offset <= UINT32_MAX && size <= UINT16_MAX;
    if (!usable) return;
    if (kind != "global_buffer" || size != sizeof(void*)) pointer = 0;
    layout.push_back({static_cast<uint32_t>(offset), static_cast<uint16_t>(size), pointer});
  });
  return usable ? std::optional(std::move(layout)) : std::nullopt;
}

bool Same(const Layout& left, const Layout& right) {
  return std::ranges::equal(left, right, [](const log::Parameter& a, const log::Parameter& b) {
    return a.offset == b.offset && a.size == b.size && a.is_pointer == b.is_pointer;
  });
}

size_t HashOf(std::string_view name) { return std::hash<std::string_view>()(name); }
uint64_t Aligned(uint64_t size) { return (size + 3) / 4 * 4; }

}  // namespace

void Layouts::Read(std::string_view bytes) {
  if (bytes.starts_with(kBundleMagic)) {
    ReadBundle(bytes);
  } else {
    ReadElf(bytes);
  }
}

void Layouts::ReadBundle(std::string_view bundle) {
  Cursor in(bundle.substr(kBundleMagic.size()));
  for (auto left = in.Take<uint64_t>(); left != 0 && in.good(); --left) {
    const auto offset = in.Take<uint64_t>();
    const auto size = in.Take<uint64_t>();
    const std::string_view target = in.Take(in.Take<uint64_t>());
    if (!target.starts_with("host-")) ReadElf(Part(bundle, offset, size));
  }
  whole_ = whole_ && in.good();
}

void Layouts::ReadElf(std::string_view file) {
  const auto header = Cursor(file).Take<Elf64_Ehdr>();
  const bool is_code =
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine == EM_AMDGPU;
  Cursor segments(is_code ? Part(file, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)) : "");
  bool described = false;
  while (!segments.empty()) {
    const auto segment = segments.Take<Elf64_Phdr>();
    if (segment.p_type != PT_NOTE) continue;
    // The linker keeps one note for each object that it was given.
    Cursor notes(Part(file, segment.p_offset, segment.p_filesz));
    while (!notes.empty()) {
      const auto note = notes.Take<Elf64_Nhdr>();
      const std::string_view owner = notes.Take(Aligned(note.n_namesz));
      const std::string_view content = notes.Take(Aligned(note.n_descsz));
      if (note.n_type != kMetadataNote || !owner.starts_with(kNoteOwner)) continue;
      ReadMetadata(content);
      described = true;
    }
    whole_ = whole_ && notes.good();
  }
  whole_ = whole_ && described;
}

void Layouts::ReadMetadata(std::string_view note) {
  Cursor in(note);
  const auto read_kernel = [&] {
    std::string_view name;
    std::optional<Layout> layout = Layout();
    ForEachKey(in, [&](std::string_view key) {
      if (key == ".args") {
        layout = ReadArguments(in);
      } else if (const Token value = Whole(in); key == ".name") {
        name = value.text;
      }
    });
    Add(HashOf(name), layout);
  };
  ForEachKey(in, [&](std::string_view key) {
    if (key == "amdhsa.kernels") {
      ForEachItem(in, read_kernel);
    } else {
      Whole(in);
    }
  });
  whole_ = whole_ && in.good();
}

void Layouts::Add(size_t name, const std::optional<Layout>& layout) {
  const auto [entry, fresh] = kernels_.try_emplace(name, layout);
  std::optional<Layout>& known = entry->second;
  if (!fresh && !(known && layout && Same(*known, *layout))) known.reset();
}

void Layouts::Add(const Layouts& other) {
  whole_ = whole_ && other.whole_;
  for (const auto& [name, layout] : other.kernels_) Add(name, layout);
}

std::optional<Layout> Layouts::Find(std::string_view mangled_name) const {
  const auto found = kernels_.find(HashOf(mangled_name));
  return whole_ && found != kernels_.end() ? found->second : std::nullopt;
}

}  // namespace gpuguard::hooks
