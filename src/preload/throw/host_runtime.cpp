#include "preload/throw/host_runtime.h"

#include <atomic>
#include <cstdlib>

namespace gpuguard::unwind {
namespace {

// A list without a lock, so that a fork cannot catch it half changed.
constinit std::atomic<const HostRuntime*> prepared{nullptr};

template <class T>
T Lookup(const Module& library, const char* name) {
  return reinterpret_cast<T>(library.Export(name));
}

// Where types are told apart by address, ours must borrow the catching module's copy of the name.
const char* TypeNameFor(const Module& library, const Module& catcher, const TypeInfo* handler) {
  if (TypeIdentityOf(library) == TypeIdentity::kByName) return kOutOfMemoryName;
  if (handler != nullptr && IsOutOfMemory(*handler)) return handler->name;
  if (const auto* type = Lookup<const TypeInfo*>(catcher, "_ZTIN8gpuguard11OutOfMemoryE")) {
    return type->name;
  }
  const char* unexported = catcher.FindString(kOutOfMemoryName);
  return unexported != nullptr ? unexported : kOutOfMemoryName;
}

bool IsSame(const HostRuntime& a, const HostRuntime& b) {
  return a.allocate_exception == b.allocate_exception && a.throw_exception == b.throw_exception &&
         a.type.type.vtable == b.type.type.vtable && a.type.type.name == b.type.type.name &&
         a.type.base == b.type.base;
}

const HostRuntime* Keep(const HostRuntime& wanted) {
  const HostRuntime* head = prepared.load();
  for (const HostRuntime* each = head; each != nullptr; each = each->next) {
    if (IsSame(*each, wanted)) return each;
  }
  void* memory = malloc(sizeof(HostRuntime));
  if (memory == nullptr) return nullptr;
  auto* kept = new (memory) HostRuntime(wanted);
  kept->vtable.type = &kept->type;
  kept->next = head;
  while (!prepared.compare_exchange_weak(kept->next, kept)) {
  }
  return kept;
}

}  // namespace

TypeIdentity TypeIdentityOf(const Module& library) {
  const bool is_libcxxabi = library.Export("__cxa_increment_exception_refcount") != 0;
  return is_libcxxabi ? TypeIdentity::kByAddress : TypeIdentity::kByName;
}

bool HasExceptionInFlight(const Module& library) {
  struct Globals {
    void* caught;
    unsigned uncaught;
  };
  const auto get_globals = Lookup<const Globals* (*)()>(library, "__cxa_get_globals");
  return get_globals != nullptr && get_globals()->uncaught != 0;
}

const HostRuntime* PrepareRuntime(const Module& library, const Module& catcher,
                                  const TypeInfo* handler) {
  HostRuntime runtime{};
  runtime.allocate_exception =
      Lookup<decltype(runtime.allocate_exception)>(library, "__cxa_allocate_exception");
  runtime.throw_exception = Lookup<decltype(runtime.throw_exception)>(library, "__cxa_throw");
  const auto* bad_alloc = Lookup<const TypeInfo*>(library, "_ZTISt9bad_alloc");
  if (!runtime.allocate_exception || !runtime.throw_exception || !bad_alloc) return nullptr;

  // std::bad_alloc has a single base too, so its type_info is of the class that ours needs.
  runtime.type = {{bad_alloc->vtable, TypeNameFor(library, catcher, handler)}, bad_alloc};
  // Only the runtime frees a thrown object, and it owns nothing.
  runtime.vtable.destroy = runtime.vtable.destroy_and_free = [](ThrownObject*) {};
  runtime.vtable.what = [](const ThrownObject* self) -> const char* { return self->message; };
  return Keep(runtime);
}

}  // namespace gpuguard::unwind
