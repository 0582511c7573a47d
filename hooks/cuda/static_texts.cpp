#include "hooks/cuda/static_texts.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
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
        std::memcmp(reinterpret_cast<void*>(row->name), name.c_str(), name.size() + 1) == 0) {
      return row;
    }
  }
  return nullptr;
}

// The vendor's own text, even if an earlier fault's verdict has taken its place; or null.
const char* VendorsText(const LoadedObject& object, const ErrorTextRow& row) {
  static auto& originals = *new std::map<const ErrorTextRow*, uintptr_t>;
  uintptr_t& original = originals[&row];
  if (object.Maps(row.text)) original = row.text;
  return reinterpret_cast<const char*>(original);
}

}  // namespace

void AddVerdictToStaticRuntime(uintptr_t caller, int status) noexcept {
  // Every later call returns the error too.
  static constinit std::atomic<uintptr_t> done = 0;
  static constinit std::mutex mutex;
  const char* note = preload::WithVerdict(Vendor::kCuda, status, "");
  if (*note == '\0') return;
  const auto object = ObjectAt(caller);
  if (!object) return;
  const uintptr_t key =
      reinterpret_cast<uintptr_t>(object->segments.data()) + reinterpret_cast<uintptr_t>(note);
  if (done == key) return;
  const ErrorTextRow* row = nullptr;
  const char* original = nullptr;
  preload::Shielded([&] {
    row = FindTextRow(*object, status);
    const ForkDelay delay;
    const std::lock_guard lock(mutex);
    if (row != nullptr) original = VendorsText(*object, *row);
  });
  if (original != nullptr) {
    const char* text = preload::WithVerdict(Vendor::kCuda, status, original);
    preload::Shielded([&] {
      const ForkDelay delay;
      const std::lock_guard lock(mutex);
      OverwritePointer(reinterpret_cast<uintptr_t>(&row->text), text);
    });
  }
  done = key;
}

}  // namespace gpuguard::hooks
