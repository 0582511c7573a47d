#pragma once

namespace gpuguard::unwind {

// std::type_info as the Itanium C++ ABI lays it out. The host's are read as plain data, since their
// methods belong to another copy of the C++ runtime.
struct TypeInfo {
  const void* vtable;
  const char* name;
};

// The type_info of a class with one public, non-virtual base.
struct SingleBaseTypeInfo {
  TypeInfo type;
  const TypeInfo* base;
};

inline constexpr char kOutOfMemoryName[] = "N8gpuguard11OutOfMemoryE";

// libstdc++ holds two types to be the same if their names are; libc++abi, only if the names are at
// one address.
enum class TypeIdentity { kByName, kByAddress };

// Whether a handler for `handler` receives `thrown`; null stands for gpuguard::OutOfMemory.
// Conversions between pointer types are not followed.
bool Catches(const TypeInfo& handler, const TypeInfo* thrown, TypeIdentity identity);

bool IsStdException(const TypeInfo& type);
bool IsOutOfMemory(const TypeInfo& type);

}  // namespace gpuguard::unwind
