#include "preload/stacks/python_heap.h"

#include <algorithm>
#include <cstring>

#include "base/readable.h"
#include "preload/stacks/python_objects.h"

namespace gpuguard::stacks {
namespace {

// Bits of tp_flags.
constexpr uint64_t kHasInlineValues = 1 << 2;  // From 3.13 on.
constexpr uint64_t kHasManagedDict = 1 << 4;   // From 3.11 on.
constexpr uint64_t kIsInt = 1 << 24;
constexpr uint64_t kIsList = 1 << 25;
constexpr uint64_t kIsTuple = 1 << 26;
constexpr uint64_t kIsStr = 1 << 28;
constexpr uint64_t kIsDict = 1 << 29;

constexpr int64_t kPointerSize = sizeof(PythonPointer);

PythonPointer Displaced(PythonPointer address, uint64_t offset) {
  return reinterpret_cast<PythonPointer>(reinterpret_cast<uintptr_t>(address) + offset);
}

}  // namespace

void PythonHeap::Copy(void* to, PythonPointer object, int64_t offset, size_t size) {
  if (object == nullptr) return;
  auto* out = static_cast<char*>(to);
  for (uintptr_t at = reinterpret_cast<uintptr_t>(object) + offset; size != 0;) {
    const auto [block, fresh] = blocks_.try_emplace(at - at % kBlock);
    if (fresh) CopyIfReadable(block->second.data(), block->first, kBlock);
    const size_t part = std::min(size, kBlock - at % kBlock);
    out = std::copy_n(&block->second[at % kBlock], part, out);
    at += part;
    size -= part;
  }
}

void PythonHeap::Trace(PythonPointer object, int64_t offset) {
  if (object == nullptr) return;
  const uintptr_t address = (reinterpret_cast<uintptr_t>(object) + offset) & -sizeof(uint64_t);
  uint64_t word = 0;
  Copy(&word, reinterpret_cast<PythonPointer>(address), 0, sizeof word);
  trail_->Add(address, word);
}

bool PythonHeap::HasFlag(PythonPointer object, uint64_t flag) {
  return (Read<uint64_t>(TypeOf(object), layout_.type_flags()) & flag) != 0;
}

std::string PythonHeap::CString(PythonPointer text) {
  std::array<char, 128> bytes{};
  Copy(bytes.data(), text, 0, bytes.size() - 1);
  return bytes.data();
}

std::string PythonHeap::TypeName(PythonPointer object, Trail* trail) {
  trail_ = trail;
  const PythonPointer text = Read(TypeOf(object), layout_.type_name());
  std::string name = CString(text);
  for (int64_t at = 0; trail != nullptr && at <= std::ssize(name); ++at) Trace(text, at);
  trail_ = nullptr;
  return name;
}

std::string PythonHeap::Text(PythonPointer text) {
  constexpr uint32_t kCompact = 8;
  const uint32_t state = Read<uint32_t>(text, layout_.text_state()) >> layout_.text_kind_shift;
  if (!HasFlag(text, kIsStr) || (state & kCompact) == 0) return {};
  // The blocks do not change, so the copy has this state and this length.
  const uint64_t length =
      std::min(Read<uint64_t>(text, layout_.object_length()), kLongestPythonText);
  std::string copy(layout_.text_compact_size + length * (state & 7), '\0');
  Copy(copy.data(), text, 0, copy.size());
  return PythonText(layout_, copy.data());
}

uint32_t PythonHeap::Number(PythonPointer number) {
  return HasFlag(number, kIsInt) ? Read<uint32_t>(number, layout_.number_digits()) : 0;
}

PythonPointer PythonHeap::Element(PythonPointer sequence, int64_t index) {
  if (index < 0 || index >= Read<int64_t>(sequence, layout_.object_length())) return nullptr;
  if (HasFlag(sequence, kIsList)) {
    return Read(Read(sequence, layout_.list_items()), index * kPointerSize);
  }
  if (!HasFlag(sequence, kIsTuple)) return nullptr;
  return Read(sequence,
              Read<uint32_t>(TypeOf(sequence), layout_.type_size()) + index * kPointerSize);
}

// `keys` is a PyDictKeysObject: a header, a hash table of indices, and the entries. Where it is
// shared by the instances of a class, each has its own `values`. The count is left off the trail,
// since a new entry moves no other.
PythonHeap::Table PythonHeap::TableOf(PythonPointer keys, PythonPointer values) {
  constexpr uint64_t kMostEntries = 1 << 16;
  uint64_t count = 0;
  Copy(&count, keys, layout_.minor <= 10 ? 32 : 24, sizeof count);
  PythonPointer entries = nullptr;
  bool has_hashes = true;
  if (layout_.minor <= 10) {
    const auto slots = Read<uint64_t>(keys, 8);
    entries = Displaced(keys, 40 + slots * (slots <= 0xff ? 1 : slots <= 0xffff ? 2 : 4));
  } else {
    entries = Displaced(keys, 32 + (uint64_t{1} << Read<uint8_t>(keys, 9) % 32));
    has_hashes = Read<uint8_t>(keys, 10) == 0;
  }
  if (values != nullptr && layout_.minor >= 13) {
    count = std::min<uint64_t>(count, Read<uint8_t>(values, 0));
    values = Displaced(values, kPointerSize);
  }
  if (count > kMostEntries) return {};
  return {entries, values, static_cast<uint32_t>(count), has_hashes};
}

PythonHeap::Table PythonHeap::TableOf(PythonPointer dict) {
  if (!HasFlag(dict, kIsDict)) return {};
  const PythonPointer keys = Read(dict, layout_.dict_keys());
  return TableOf(keys, Read(dict, layout_.dict_values()));
}

PythonHeap::Item PythonHeap::ItemAt(const Table& table, int64_t index) {
  if (index >= table.count) return {};
  const int64_t word = table.has_hashes ? 3 * index + 1 : 2 * index;
  const PythonPointer key_at = Displaced(table.entries, word * kPointerSize);
  const PythonPointer value_at = table.values != nullptr
                                     ? Displaced(table.values, index * kPointerSize)
                                     : Displaced(key_at, kPointerSize);
  const PythonPointer key = Read(key_at, 0);
  if (key == nullptr) return {};
  return {key, Read(value_at, 0), reinterpret_cast<uintptr_t>(key_at),
          reinterpret_cast<uintptr_t>(value_at)};
}

std::vector<PythonHeap::Item> PythonHeap::Items(PythonPointer dict, Trail* trail) {
  trail_ = trail;
  const Table table = TableOf(dict);
  if (trail != nullptr) Trace(dict, layout_.object_length());
  trail_ = nullptr;
  std::vector<Item> items;
  for (uint32_t index = 0; index < table.count; ++index) {
    if (const Item item = ItemAt(table, index); item.value != nullptr) items.push_back(item);
  }
  return items;
}

// From 3.11 on, an instance keeps only its values until something asks for its dict.
PythonHeap::Table PythonHeap::AttributesOf(PythonPointer object) {
  const PythonPointer type = TypeOf(object);
  if (layout_.minor <= 10 || !HasFlag(object, kHasManagedDict)) {
    const auto offset = Read<int64_t>(type, layout_.type_dict_offset());
    return TableOf(offset > 0 ? Read(object, offset) : nullptr);
  }
  const bool free_threaded = layout_.header > 16;
  const PythonPointer dict = Read(object, (free_threaded ? -1 : -3) * kPointerSize);
  const bool is_values = layout_.minor == 12 && reinterpret_cast<uintptr_t>(dict) % 2 != 0;
  if (dict != nullptr && !is_values) return TableOf(dict);

  PythonPointer values = nullptr;
  if (is_values) {
    values = Displaced(dict, 1);
  } else if (layout_.minor == 11) {
    values = Read(object, -4 * kPointerSize);
  } else if (layout_.minor >= 13 && HasFlag(object, kHasInlineValues)) {
    constexpr int kValid = 3;
    values = Displaced(object, Read<uint64_t>(type, layout_.type_size()));
    if (Read<uint8_t>(values, kValid) == 0) values = nullptr;
  }
  if (values == nullptr) return {};
  return TableOf(Read(type, layout_.type_shared_keys), values);
}

uint32_t PythonHeap::IndexOf(const Table& table, std::string_view key) {
  for (uint32_t index = 0; index < table.count; ++index) {
    const Item item = ItemAt(table, index);
    // A length in characters is at most that in UTF-8.
    if (item.value != nullptr && Read<uint64_t>(item.key, layout_.object_length()) <= key.size() &&
        Text(item.key) == key) {
      return index;
    }
  }
  return table.count;
}

PythonPointer PythonHeap::Value(PythonPointer dict, std::string_view key) {
  const Table table = TableOf(dict);
  return ItemAt(table, IndexOf(table, key)).value;
}

PythonPointer PythonHeap::Attribute(PythonPointer object, std::string_view name, Trail* trail) {
  const uint32_t index = IndexOf(AttributesOf(object), name);
  trail_ = trail;
  const PythonPointer value = ItemAt(AttributesOf(object), index).value;
  trail_ = nullptr;
  return value;
}

PythonPointer PythonHeap::Member(PythonPointer object, std::string_view name) {
  constexpr int64_t kMostMembers = 32;
  const PythonPointer members = Read(TypeOf(object), layout_.type_members());
  for (int64_t i = 0; i < kMostMembers; ++i) {
    const auto member = Read<PythonMember>(members, i * int64_t{sizeof(PythonMember)});
    if (member.name == nullptr) break;
    if (CString(member.name) == name) return Read(object, member.offset);
  }
  return nullptr;
}

PythonPointer PythonHeap::OutOfCell(PythonPointer object) {
  return TypeName(object) == "cell" ? Read(object, layout_.header) : object;
}

}  // namespace gpuguard::stacks
