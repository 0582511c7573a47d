#pragma once

#include <link.h>

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace gpuguard {

struct Definition {
  void* address;
  bool versioned;
  bool is_function;
  size_t size;
};

// What a loaded object tells the loader, read in place. Valid while the object stays loaded.
class DynamicSection {
 public:
  // `entries` may be null, as in a static program.
  DynamicSection(uintptr_t bias, const Elf64_Dyn* entries);
  explicit DynamicSection(const link_map& object) : DynamicSection(object.l_addr, object.l_ld) {}

  // This object's own symbol, if the loader would bind such a reference to it. `version` is ""
  // for the default one; a symbol with no version satisfies any.
  std::optional<Definition> Find(const char* name, const char* version) const;
  // The exported function that holds `address`, or "". Slow.
  std::string_view FunctionAt(uintptr_t address) const;

  // Those for calls, and those for data that can name a symbol.
  std::array<std::span<const Elf64_Rela>, 2> Relocations() const;
  const char* NameOf(const Elf64_Rela& relocation) const;
  // The version that it asks for; "" for none.
  const char* VersionOf(const Elf64_Rela& relocation) const;
  // Whether the relocation names a symbol that this object does not define.
  bool IsImport(const Elf64_Rela& relocation) const;
  bool IsWeakImport(const Elf64_Rela& relocation) const;

  // Empty if it has none.
  std::string_view Soname() const;
  std::vector<std::string_view> Needed() const;

 private:
  uintptr_t Value(Elf64_Sxword tag) const;
  template <class T>
  const T* Table(Elf64_Sxword tag) const;
  uint32_t CountSymbols() const;
  std::optional<Definition> Match(uint32_t index, const char* name, const char* version) const;
  std::string_view VersionName(Elf64_Half index) const;

  uintptr_t bias_;
  const Elf64_Dyn* entries_;
  const Elf64_Sym* symbols_;
  const char* strings_;
};

}  // namespace gpuguard
