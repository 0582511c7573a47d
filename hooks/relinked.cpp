#include "hooks/lookup.h"
#include "hooks/relink.h"

void* gpuguard_relinked(const char* name) noexcept {
  const gpuguard::hooks::Row* row = gpuguard::hooks::FindRow(name);
  return row != nullptr ? row->entries().relinked : nullptr;
}
