// HIP has no query for a kernel's parameters, so they are read from its code object. A registered
// fat binary is read in place, when one of its kernels is first launched. All other code is read as
// HIP hands it to the HSA runtime, by which time HIP has opened, unpacked and chosen it.

#include "hooks/hip/parameters.h"

#include <memory>
#include <unordered_map>
#include <utility>

#include "base/loader.h"
#include "hooks/hip/code_object.h"
#include "hooks/side_hook.h"
#include "preload/engine/engine.h"
#include "preload/engine/process.h"

namespace gpuguard::hooks {
namespace {

// What the compiler passes to __hipRegisterFatBinary.
struct FatBinary {
  uint32_t magic;
  uint32_t version;
  Address bundle;
};
constexpr uint32_t kFatBinaryMagic = 0x48495046;

struct Module {
  Address unread_bundle = 0;
  Layouts layouts = {};
};

struct Code {
  const preload::KernelNames* owner;
  std::unordered_map<Address, Module> modules = {};
  Layouts ever_loaded = {};
};

// Collects what is loaded beneath this thread's hipModuleLoad.
[[gnu::tls_model("initial-exec")]] constinit thread_local Layouts* loading = nullptr;
constinit std::atomic<bool> missed_something = false;
constinit std::atomic<Code*> kept = nullptr;

// Guarded by the kernel names' lock. Like them, it is dropped in a child that finds that held.
template <class Use>
auto WithCode(Use use) {
  preload::KernelNames& names = preload::Names();
  const std::lock_guard lock(names.mutex());
  if (kept == nullptr || kept.load()->owner != &names) kept = new Code{&names};
  return use(*kept.load());
}

// Not Shielded, since one of the engine's own calls can make HIP load code.
template <class Work>
void Quietly(Work work) noexcept {
  const int saved_errno = errno;
  try {
    work();
  } catch (const std::exception&) {
    missed_something = true;
  }
  errno = saved_errno;
}

// A bundle does not say how long it is.
std::string_view RestOfSegment(Address start) {
  const auto object = ObjectAt(start);
  if (!object) return "";
  for (const Elf64_Phdr& segment : object->segments) {
    const uintptr_t offset = start - (object->bias + segment.p_vaddr);
    if (segment.p_type == PT_LOAD && offset < segment.p_filesz) {
      return {reinterpret_cast<const char*>(start), segment.p_filesz - offset};
    }
  }
  return "";
}

void ReadIfRegistered(Address module) {
  const Address bundle = WithCode([module](Code& code) {
    const auto known = code.modules.find(module);
    return known != code.modules.end() ? known->second.unread_bundle : 0;
  });
  if (bundle == 0) return;
  Layouts layouts;
  layouts.Read(RestOfSegment(bundle));
  WithCode([&](Code& code) { code.modules[module] = {.layouts = std::move(layouts)}; });
}

bool HasJustLaunched(Address kernel) {
  const preload::ThreadState* thread = preload::Locals().state;
  return thread != nullptr && thread->event.op == Op::kLaunch && thread->event.address == kernel &&
         (thread->event.flags & log::kReturned) != 0 && thread->event.status == 0;
}

bool LoadsModule(const Call& call) {
  return call.api->op == Op::kNameKernel && call.name == nullptr && call.address == 0;
}

}  // namespace

std::optional<Layout> HipParameters(const Call& call, const std::string& mangled_name) {
  if (missed_something) return std::nullopt;
  const Address module = preload::Names().ModuleOf(call.address);
  ReadIfRegistered(module);
  return WithCode([&](Code& code) -> std::optional<Layout> {
    if (const auto known = code.modules.find(module); known != code.modules.end()) {
      if (auto layout = known->second.layouts.Find(mangled_name)) return layout;
    }
    // HIP loads code at its first use. Until then, a kernel of this name would be another's.
    return HasJustLaunched(call.address) ? code.ever_loaded.Find(mangled_name) : std::nullopt;
  });
}

void BeforeHipModuleCall(const Call& call) noexcept {
  if (call.api->op == Op::kForgetKernels) {
    Quietly([&] { WithCode([&](Code& code) { code.modules.erase(call.address); }); });
  } else if (LoadsModule(call)) {
    Quietly([] { delete std::exchange(loading, std::make_unique<Layouts>().release()); });
  }
}

void AfterHipModuleCall(const Call& call, int status) noexcept {
  if (!LoadsModule(call)) return;
  Quietly([&] {
    const std::unique_ptr<Layouts> loaded(std::exchange(loading, nullptr));
    if (loaded == nullptr || status != 0 || call.out == nullptr) return;
    WithCode([&](Code& code) { code.modules[*call.out] = {.layouts = std::move(*loaded)}; });
  });
}

void NoteCodeObject(std::string_view file) noexcept {
  Quietly([file] {
    Layouts layouts;
    layouts.Read(file);
    if (loading != nullptr) loading->Add(layouts);
    WithCode([&](Code& code) { code.ever_loaded.Add(layouts); });
  });
}

SIDE_HOOK(Address, __hipRegisterFatBinary, "hip_4.2")(const FatBinary* binary) {
  const auto real = REAL(__hipRegisterFatBinary);
  const Address module = real != nullptr ? real(binary) : 0;
  if (module == 0 || !preload::IsEnabled()) return module;
  const Address bundle = binary != nullptr && binary->magic == kFatBinaryMagic ? binary->bundle : 0;
  Quietly([=] { WithCode([=](Code& code) { code.modules[module] = {bundle}; }); });
  return module;
}

}  // namespace gpuguard::hooks
