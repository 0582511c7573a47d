// Input: the offset of a frame entry, then a program's image: code, tables and types.

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <typeinfo>

#include "preload/throw/decode.h"
#include "preload/throw/lsda.h"
#include "tests/fuzz/target.h"

namespace gpuguard::fuzz {
namespace {

// Where seeds.py links the programs, so that their absolute pointers hold.
constexpr uintptr_t kBase = 0x10000000;
constexpr size_t kRoom = 65536;
constexpr uintptr_t kLongestFunction = 128;

void Load(std::string_view image) {
  static void* const memory = mmap(reinterpret_cast<void*>(kBase), kRoom, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require(reinterpret_cast<uintptr_t>(memory) == kBase, "the image's address is free");
  ASAN_UNPOISON_MEMORY_REGION(memory, image.size());
  image.copy(static_cast<char*>(memory), image.size());
  ASAN_POISON_MEMORY_REGION(static_cast<char*>(memory) + image.size(), kRoom - image.size());
}

template <class Decoder>
void Decode(std::span<const uint8_t> code) {
  Decoder decoder;
  for (int i = 0; i < 32; ++i) {
    const unwind::Instruction instruction = decoder.Decode(code);
    if (instruction.kind == unwind::Instruction::kUnknown) return;
    Require(instruction.length != 0 && instruction.length <= code.size(), "it lies in the code");
    code = code.subspan(instruction.length);
  }
}

void Search(const unwind::Module& module, const unwind::FrameEntry& entry) {
  const unwind::Lsda table(module, entry);
  const auto* foreign = reinterpret_cast<const unwind::TypeInfo*>(&typeid(std::bad_alloc));
  for (uintptr_t at = 0; at < std::min(entry.end - entry.begin, kLongestFunction); at += 5) {
    const unwind::Action action = table.FindAction(
        entry.begin + at, at % 2 == 0 ? nullptr : foreign, unwind::TypeIdentity::kByName);
    if (action.kind != unwind::Action::kCatch && action.kind != unwind::Action::kCleanUp) continue;
    Require(table.IsLandingPad(action.landing_pad), "an action leads to a landing pad");
  }
}

void Run(std::string_view input) {
  const auto offset = Take<uint16_t>(input);
  input = input.substr(0, kRoom / 2);
  Load(input);
  Elf64_Phdr segment{};
  segment.p_type = PT_LOAD;
  segment.p_flags = PF_R | PF_X;
  segment.p_vaddr = kBase;
  segment.p_memsz = input.size();
  const unwind::Module module({.segments = {&segment, 1}});

  const std::optional<unwind::FrameEntry> entry = unwind::ReadFrameEntry(module, kBase + offset);
  if (!entry) return;
  if (entry->lsda != 0) Search(module, *entry);
  Decode<unwind::X86Decoder>(module.CodeAt(entry->begin));
  Decode<unwind::Aarch64Decoder>(module.CodeAt(entry->begin));
}

}  // namespace
}  // namespace gpuguard::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  gpuguard::fuzz::Run(gpuguard::fuzz::View(data, size));
  return 0;
}
