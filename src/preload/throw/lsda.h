#pragma once

#include <cstdint>
#include <optional>

#include "preload/throw/frame_entry.h"
#include "preload/throw/type_info.h"

namespace gpuguard::unwind {

// What a C++ personality routine would decide about an exception that comes out of one call.
struct Action {
  enum Kind { kPass, kCleanUp, kCatch, kTerminate };

  Kind kind = kPass;
  uintptr_t landing_pad = 0;          // For kCleanUp and kCatch.
  const TypeInfo* handler = nullptr;  // For kCatch; null is catch (...).
};

// A function's language-specific data area: its table of calls, handlers and cleanups.
class Lsda {
 public:
  // `entry.lsda` must not be 0. A table that cannot be read says kTerminate.
  Lsda(const Module& module, const FrameEntry& entry);

  Action FindAction(uintptr_t pc, const TypeInfo* thrown, TypeIdentity identity) const;
  bool IsLandingPad(uintptr_t address) const;

 private:
  struct CallSite {
    uintptr_t begin;
    uintptr_t end;
    uintptr_t landing_pad;
    uint64_t action;
  };

  template <class Predicate>
  std::optional<CallSite> FindCallSite(Predicate wanted) const;
  // Empty if the table cannot be read, and null for catch (...).
  std::optional<const TypeInfo*> TypeAt(uint64_t index) const;
  bool SpecificationAllows(int64_t filter, const TypeInfo* thrown, TypeIdentity identity) const;

  const Module& module_;
  uintptr_t function_;
  uintptr_t landing_pad_base_;
  uintptr_t types_end_ = 0;
  uintptr_t call_sites_;
  uintptr_t actions_;
  uint8_t type_encoding_;
  uint8_t call_site_encoding_;
};

}  // namespace gpuguard::unwind
