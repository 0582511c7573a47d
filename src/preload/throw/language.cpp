#include "preload/throw/language.h"

#include <algorithm>
#include <iterator>

#include "preload/throw/decode.h"

namespace gpuguard::unwind {
namespace {

constexpr char kCxxPersonality[] = "__gxx_personality_v0";
constexpr char kCPersonality[] = "__gcc_personality_v0";

// These are C with unwind tables, so an exception would pass and leave their state corrupt. They
// are known by an export, since file names vary and an interpreter may be linked statically.
constexpr const char* kInterpreterExports[] = {
    "_PyEval_EvalFrameDefault",
    "PyInit__ctypes",
    "PyInit__cffi_backend",
    "ffi_call",
    "lua_newstate",
    "ruby_init",
    "Rf_eval",
    "Perl_runops_standard",
    "jl_apply_generic",
    "ijl_apply_generic",
    "JNI_CreateJavaVM",
};

bool IsInterpreter(const Module& module) {
  return std::any_of(std::begin(kInterpreterExports), std::end(kInterpreterExports),
                     [&](const char* name) { return module.Export(name) != 0; });
}

// In an executable that is not position-independent, a library's function has the address of its
// PLT entry.
std::string_view NameOfPltEntry(const Module& module, uintptr_t address) {
  NativeDecoder decoder;
  for (int i = 0; i < 6; ++i) {
    const Instruction instruction = decoder.Decode(module.CodeAt(address));
    if (instruction.kind == Instruction::kJump) return module.NameOfSlot(instruction.slot);
    if (instruction.kind != Instruction::kPlain) break;
    address += instruction.length;
  }
  return {};
}

Language LanguageOfPersonality(uintptr_t personality) {
  const std::optional<Module> owner = Module::Containing(personality);
  if (!owner) return {Language::kForeign};
  if (owner->Export(kCxxPersonality) == personality) return {Language::kCxx, owner};
  // glibc has a hidden forwarder to libgcc's routine.
  if (owner->Export(kCPersonality) == personality || owner->Export("pthread_once") != 0) {
    return {Language::kC};
  }
  const std::string_view imported = NameOfPltEntry(*owner, personality);
  if (imported == kCxxPersonality) return {Language::kCxx, Module::Exporting(kCxxPersonality)};
  if (imported == kCPersonality) return {Language::kC};
  // A hidden routine has no name left to go by, but every C++ runtime holds this type's.
  const bool has_cxx_runtime = owner->FindString("N10__cxxabiv117__class_type_infoE") != nullptr &&
                               !owner->Imports("_ZTVN10__cxxabiv117__class_type_infoE");
  return {has_cxx_runtime ? Language::kPrivateCxx : Language::kForeign};
}

}  // namespace

Language LanguageOf(const Module& module, const FrameEntry& entry) {
  Language language{Language::kNone};
  // The hook that runs an autograd node has a routine which only notes that an exception passes.
  const bool only_watches = entry.lsda == 0 && module.Export("gpuguard_preload") != 0;
  if (entry.personality != 0 && !only_watches) language = LanguageOfPersonality(entry.personality);
  // A program that embeds an interpreter keeps its own C++ handlers.
  if (language.kind != Language::kNone && language.kind != Language::kC) return language;
  if (IsInterpreter(module)) return {Language::kForeign};
  if (module.Export("_rtld_global") != 0) return {Language::kLoader};
  return language;
}

}  // namespace gpuguard::unwind
