#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "preload/stacks/python_layout.h"

namespace gpuguard::stacks {

// Reads CPython's mutable objects without the GIL, and runs none of their code. Another thread may
// be changing or freeing them, so the kernel copies every byte, and any address may be asked about:
// what is not as expected gives an empty answer. It keeps what it has read, so use it briefly.
class PythonHeap {
 public:
  struct Item {
    PythonPointer key;
    PythonPointer value;
  };

  explicit PythonHeap(const PythonLayout& layout) : layout_(layout) {}

  PythonPointer TypeOf(PythonPointer object) { return Read(object, layout_.object_type()); }
  std::string TypeName(PythonPointer object);
  std::string Text(PythonPointer text);
  // Of a small, positive int.
  uint32_t Number(PythonPointer number);
  // Of a list or a tuple.
  PythonPointer Element(PythonPointer sequence, int64_t index);
  // Of a dict, in the order in which they were added.
  std::vector<Item> Items(PythonPointer dict);
  PythonPointer Value(PythonPointer dict, std::string_view key) { return Find(Items(dict), key); }
  // One that was assigned to the instance.
  PythonPointer Attribute(PythonPointer object, std::string_view name);
  // One that its built-in type declares, such as a function's __globals__.
  PythonPointer Member(PythonPointer object, std::string_view name);
  // What a closure's cell holds, or any other object itself.
  PythonPointer OutOfCell(PythonPointer object);

  // How many system calls it has made.
  size_t reads() const { return blocks_.size(); }

 private:
  static constexpr size_t kBlock = 1024;

  // Zeros for what is not mapped.
  void Copy(void* to, PythonPointer object, int64_t offset, size_t size);
  template <class T = PythonPointer>
  T Read(PythonPointer object, int64_t offset) {
    T value{};
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T is often a pointer, and is meant to be.
    Copy(static_cast<void*>(&value), object, offset, sizeof(T));
    return value;
  }
  std::string CString(PythonPointer text);
  bool HasFlag(PythonPointer object, uint64_t flag);
  std::vector<Item> Entries(PythonPointer keys, PythonPointer values);
  std::vector<Item> Attributes(PythonPointer object);
  PythonPointer Find(const std::vector<Item>& items, std::string_view key);

  const PythonLayout& layout_;
  std::unordered_map<uintptr_t, std::array<char, kBlock>> blocks_;
};

}  // namespace gpuguard::stacks
