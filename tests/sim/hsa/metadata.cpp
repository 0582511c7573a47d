#include "tests/sim/hsa/metadata.h"

#include <string_view>

#include "tests/sim/model/diagnostics.h"

namespace gpuguard::sim::hsa {
namespace {

struct Value {
  uint64_t number = 0;
  std::string_view text = {};
  std::vector<Value> items = {};  // For a map, keys and values in turn.

  // An absent key gives an empty value.
  const Value& operator[](std::string_view key) const {
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      if (items[i].text == key) return items[i + 1];
    }
    static const auto& absent = *new Value;
    return absent;
  }
};

// Reads the part of MessagePack that LLVM writes.
class Parser {
 public:
  explicit Parser(std::span<const uint8_t> bytes) : rest_(bytes) {}

  Value Read() {
    const uint8_t tag = Take(1)[0];
    if (tag < 0x80) return {.number = tag};
    if (tag < 0x90) return Items(2 * (tag & 0x0f));
    if (tag < 0xa0) return Items(tag & 0x0f);
    if (tag < 0xc0) return Text(tag & 0x1f);
    if (tag == 0xc2 || tag == 0xc3) return {.number = tag & 1U};
    if (tag >= 0xcc && tag <= 0xcf) return {.number = Number(1 << (tag - 0xcc))};
    if (tag >= 0xd9 && tag <= 0xdb) return Text(Number(1 << (tag - 0xd9)));
    if (tag == 0xdc || tag == 0xdd) return Items(Number(2 << (tag - 0xdc)));
    if (tag == 0xde || tag == 0xdf) return Items(2 * Number(2 << (tag - 0xde)));
    Fail("a code object's metadata has the unexpected tag %#x", tag);
  }

 private:
  std::span<const uint8_t> Take(size_t size) {
    if (size > rest_.size()) Fail("a code object's metadata is cut short");
    const std::span<const uint8_t> taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  uint64_t Number(size_t size) {
    uint64_t number = 0;
    for (const uint8_t byte : Take(size)) number = number << 8 | byte;
    return number;
  }

  Value Text(size_t size) {
    return {.text = {reinterpret_cast<const char*>(Take(size).data()), size}};
  }

  Value Items(size_t count) {
    Value value;
    while (value.items.size() < count) value.items.push_back(Read());
    return value;
  }

  std::span<const uint8_t> rest_;
};

}  // namespace

KernelParameters ReadMetadata(std::span<const uint8_t> note) {
  const Value document = Parser(note).Read();
  KernelParameters kernels;
  for (const Value& kernel : document["amdhsa.kernels"].items) {
    std::vector<Parameter>& parameters = kernels[std::string(kernel[".symbol"].text)];
    for (const Value& argument : kernel[".args"].items) {
      if (argument[".value_kind"].text.starts_with("hidden_")) continue;
      parameters.push_back({argument[".offset"].number, argument[".size"].number});
    }
  }
  return kernels;
}

}  // namespace gpuguard::sim::hsa
