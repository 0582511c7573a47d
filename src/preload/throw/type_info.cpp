#include "preload/throw/type_info.h"

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

namespace gpuguard::unwind {
namespace {

struct BaseInfo {
  static constexpr int64_t kVirtual = 1;
  static constexpr int64_t kPublic = 2;
  static constexpr int kOffsetShift = 8;

  const TypeInfo* type;
  int64_t offset_and_flags;
};

// Followed in memory by its BaseInfo records.
struct ManyBasesTypeInfo {
  TypeInfo type;
  uint32_t flags;
  uint32_t base_count;
};

bool HasName(const TypeInfo& type, const char* name) { return strcmp(type.name, name) == 0; }

// The type of the type_info object itself, which tells what follows the name.
const TypeInfo& KindOf(const TypeInfo& type) {
  return *static_cast<const TypeInfo* const*>(type.vtable)[-1];
}

// Looks for a base class that is both public and unambiguous, as a handler needs it to be.
class BaseSearch {
 public:
  BaseSearch(const TypeInfo& wanted, TypeIdentity identity)
      : wanted_(wanted), identity_(identity) {}

  bool FindIn(const TypeInfo& type) {
    Visit(type, Place{}, true);
    return public_ && !ambiguous_;
  }

 private:
  // Tells one subobject from another without an object to measure.
  struct Place {
    const TypeInfo* virtual_base = nullptr;
    int64_t offset = 0;
    bool operator==(const Place&) const = default;
  };

  bool IsWanted(const TypeInfo& type) const {
    if (type.name == wanted_.name) return true;
    // g++ marks the names of types that are local to a file with a star.
    return identity_ == TypeIdentity::kByName && type.name[0] != '*' && HasName(type, wanted_.name);
  }

  void Visit(const TypeInfo& type, Place place, bool is_public) {
    if (IsWanted(type)) {
      ambiguous_ |= found_.has_value() && found_ != place;
      public_ |= is_public;
      found_ = place;
    } else if (HasName(KindOf(type), "N10__cxxabiv120__si_class_type_infoE")) {
      Visit(*reinterpret_cast<const SingleBaseTypeInfo&>(type).base, place, is_public);
    } else if (HasName(KindOf(type), "N10__cxxabiv121__vmi_class_type_infoE")) {
      const auto* many = reinterpret_cast<const ManyBasesTypeInfo*>(&type);
      for (const BaseInfo& base :
           std::span(reinterpret_cast<const BaseInfo*>(many + 1), many->base_count)) {
        const int64_t offset = base.offset_and_flags >> BaseInfo::kOffsetShift;
        const Place inner = (base.offset_and_flags & BaseInfo::kVirtual) != 0
                                ? Place{base.type, 0}
                                : Place{place.virtual_base, place.offset + offset};
        Visit(*base.type, inner, is_public && (base.offset_and_flags & BaseInfo::kPublic) != 0);
      }
    }
  }

  const TypeInfo& wanted_;
  TypeIdentity identity_;
  std::optional<Place> found_;
  bool public_ = false;
  bool ambiguous_ = false;
};

}  // namespace

bool Catches(const TypeInfo& handler, const TypeInfo* thrown, TypeIdentity identity) {
  if (thrown != nullptr) return BaseSearch(handler, identity).FindIn(*thrown);
  return IsOutOfMemory(handler) || HasName(handler, "St9bad_alloc") || IsStdException(handler);
}

bool IsStdException(const TypeInfo& type) { return HasName(type, "St9exception"); }

bool IsOutOfMemory(const TypeInfo& type) { return HasName(type, kOutOfMemoryName); }

}  // namespace gpuguard::unwind
