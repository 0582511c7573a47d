#include "hooks/cuda/static_texts.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <string>

#include "base/forks.h"
#include "base/imports.h"
#include "base/loader.h"
#include "base/status.h"
#include "preload/engine/engine.h"

namespace gpuguard::hooks {
namespace {

// As in the runtimes of CUDA 11 to 13.
struct ErrorTextRow {
  uint64_t code;
  uintptr_t name;
  uintptr_t text;
};

// The table lies among what the loader makes read-only after relocating it.
__attribute__((no_sanitize("address"))) const ErrorTextRow* FindTextRow(const LoadedObject& object,
                                                                        int status) {
  const auto fixed = std::ranges::find(object.segments, PT_GNU_RELRO, &Elf64_Phdr::p_type);
  if (fixed == object.segments.end()) return nullptr;
  const std::string name = ErrorName(Vendor::kCuda, status);
  const uintptr_t begin = object.bias + fixed->p_vaddr;
  for (uintptr_t at = begin & -alignof(ErrorTextRow);
       at + sizeof(ErrorTextRow) <= begin + fixed->p_memsz; at += alignof(ErrorTextRow)) {
    const auto* row = reinterpret_cast<const ErrorTextRow*>(at);
    if (row->code == static_cast<uint64_t>(status) && object.Maps(row->name, name.size() + 1) &&
        std::memcmp(reinterpret_cast<void*>(row->name), name.c_str(), name.size() + 1) == 0 &&
        object.Maps(row->text)) {
      return row;
    }
  }
  return nullptr;
}

}  // namespace

void AddVerdictToStaticRuntime(uintptr_t caller, int status) noexcept {
  // Every later call returns the error too.
  static constinit std::atomic<uintptr_t> done = 0;
  static constinit std::mutex mutex;
  if (*preload::WithVerdict(Vendor::kCuda, status, "") == '\0') return;
  const auto object = ObjectAt(caller);
  if (!object) return;
  const uintptr_t key = reinterpret_cast<uintptr_t>(object->segments.data()) + status;
  if (done == key) return;
  const ErrorTextRow* row = nullptr;
  preload::Shielded([&] { row = FindTextRow(*object, status); });
  if (row != nullptr) {
    const char* text =
        preload::WithVerdict(Vendor::kCuda, status, reinterpret_cast<const char*>(row->text));
    preload::Shielded([&] {
      const ForkDelay delay;
      const std::lock_guard lock(mutex);
      OverwritePointer(reinterpret_cast<uintptr_t>(&row->text), text);
    });
  }
  done = key;
}

}  // namespace gpuguard::hooks
