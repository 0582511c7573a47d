#pragma once

#include <cstddef>

#include "gpuguard/gpuguard.h"
#include "preload/throw/module.h"
#include "preload/throw/type_info.h"

namespace gpuguard::unwind {

// gpuguard::OutOfMemory as it lies in memory. Constructing the class itself would tie the object to
// our private C++ runtime, whose type_info the host's cannot walk.
struct ThrownObject {
  const void* vtable;
  AllocationFailure failure;
  char message[160];
};
static_assert(sizeof(ThrownObject) == sizeof(OutOfMemory));

// Never freed, because an exception_ptr can keep a thrown object for ever.
struct HostRuntime {
  struct Vtable {
    ptrdiff_t offset_to_top;
    const SingleBaseTypeInfo* type;
    void (*destroy)(ThrownObject*);  // An object's vtable pointer points here.
    void (*destroy_and_free)(ThrownObject*);
    const char* (*what)(const ThrownObject*);
  };

  void* (*allocate_exception)(size_t);
  void (*throw_exception)(void* object, const void* type, void (*destroy)(void*));
  SingleBaseTypeInfo type;
  Vtable vtable;
  const HostRuntime* next;
};

// In these, `library` is the object that holds a C++ runtime.
TypeIdentity TypeIdentityOf(const Module& library);
bool HasExceptionInFlight(const Module& library);

// Prepares to throw to `handler` (null for catch (...)) in `catcher`. Null if a part is missing.
const HostRuntime* PrepareRuntime(const Module& library, const Module& catcher,
                                  const TypeInfo* handler);

}  // namespace gpuguard::unwind
