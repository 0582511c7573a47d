#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "preload/stacks/python_layout.h"
#include "preload/stacks/trail.h"

namespace gpuguard::stacks {

// Reads CPython's mutable objects without the GIL, and runs none of their code. Another thread may
// be changing or freeing them, so the kernel copies every byte, and any address may be asked about:
// what is not as expected gives an empty answer. It keeps what it has read, so use it briefly.
// A `trail` gets the words that the answer rests on.
class PythonHeap {
 public:
  struct Item {
    PythonPointer key;
    PythonPointer value;
    uintptr_t key_at = 0;  // Where the dict keeps each.
    uintptr_t value_at = 0;

    bool operator==(const Item&) const = default;
  };

  explicit PythonHeap(const PythonLayout& layout) : layout_(layout) {}

  PythonPointer TypeOf(PythonPointer object) { return Read(object, layout_.object_type()); }
  std::string TypeName(PythonPointer object, Trail* trail = nullptr);
  std::string Text(PythonPointer text);
  // Of a str that is a key.
  uint64_t Hash(PythonPointer text) { return Read<uint64_t>(text, layout_.cached_hash()); }
  // Of a small, positive int.
  uint32_t Number(PythonPointer number);
  // Of a list or a tuple.
  PythonPointer Element(PythonPointer sequence, int64_t index);
  // Of a dict, in the order in which they were added. The trail shows how many there are and where
  // they lie, but not what they are.
  std::vector<Item> Items(PythonPointer dict, Trail* trail = nullptr);
  PythonPointer Value(PythonPointer dict, std::string_view key);
  // One that was assigned to the instance.
  PythonPointer Attribute(PythonPointer object, std::string_view name, Trail* trail = nullptr);
  // One that its built-in type declares, such as a function's __globals__.
  PythonPointer Member(PythonPointer object, std::string_view name);
  // What a closure's cell holds, or any other object itself.
  PythonPointer OutOfCell(PythonPointer object);

  // How many system calls it has made.
  size_t reads() const { return blocks_.size(); }

 private:
  static constexpr size_t kBlock = 1024;

  // The entries of a dict, with the deleted ones among them.
  struct Table {
    PythonPointer entries = nullptr;
    PythonPointer values = nullptr;  // Null if they are in the entries.
    uint32_t count = 0;
    bool has_hashes = true;
  };

  // Zeros for what is not mapped.
  void Copy(void* to, PythonPointer object, int64_t offset, size_t size);
  template <class T = PythonPointer>
  T Read(PythonPointer object, int64_t offset) {
    T value{};
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T is often a pointer, and is meant to be.
    Copy(static_cast<void*>(&value), object, offset, sizeof(T));
    if (trail_ != nullptr) Trace(object, offset);
    return value;
  }
  // Adds the word that has this byte to the trail.
  void Trace(PythonPointer object, int64_t offset);
  std::string CString(PythonPointer text);
  bool HasFlag(PythonPointer object, uint64_t flag);
  Table TableOf(PythonPointer keys, PythonPointer values);
  Table TableOf(PythonPointer dict);
  Table AttributesOf(PythonPointer object);
  // Its value is null if there is none.
  Item ItemAt(const Table& table, int64_t index);
  // The table's count if there is none.
  uint32_t IndexOf(const Table& table, std::string_view key);

  const PythonLayout& layout_;
  std::unordered_map<uintptr_t, std::array<char, kBlock>> blocks_;
  Trail* trail_ = nullptr;
};

}  // namespace gpuguard::stacks
