#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/dynamic_section.h"
#include "base/loader.h"

namespace gpuguard::unwind {

// A loaded ELF object, read in place. Unlike dlsym, this allocates nothing, leaves dlerror alone
// and does not wait for another thread's dlopen to run its constructors. It is valid for as long as
// the object stays loaded, as one with a frame on our stack does.
class Module {
 public:
  explicit Module(const LoadedObject& object)
      : object_(object), dynamic_(object.bias, object.Dynamic()) {}
  static std::optional<Module> Containing(uintptr_t address);
  // The first in load order.
  static std::optional<Module> Exporting(const char* name);

  // The address of .eh_frame_hdr, or 0.
  uintptr_t FrameIndex() const;
  // The address of a symbol that this object itself defines, or 0.
  uintptr_t Export(const char* name) const;
  bool Imports(std::string_view name) const;
  // The symbol that the loader binds to a slot of the global offset table, or an empty name.
  std::string_view NameOfSlot(uintptr_t slot) const;
  // From `address` to the end of its segment; empty unless that is readable.
  std::span<const uint8_t> DataAt(uintptr_t address) const;
  // The same, for code.
  std::span<const uint8_t> CodeAt(uintptr_t address) const;
  // Searches the constants for `text` and its terminator. This may page in a large file.
  const char* FindString(const char* text) const;

 private:
  template <class Predicate>
  const Elf64_Rela* FindRelocation(Predicate wanted) const;
  std::span<const uint8_t> RestOfSegment(uintptr_t address, uint32_t flags) const;

  LoadedObject object_;
  DynamicSection dynamic_;
};

}  // namespace gpuguard::unwind
