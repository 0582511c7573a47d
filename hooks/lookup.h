#pragma once

#include <string_view>

#include "guard/call.h"
#include "hooks/row.h"

// Functions that are fetched by name get a thunk that is bound to the one function it stands for.
namespace gpuguard::hooks {

// The row for this exported name, or null. Some names have several; any one is given.
const Row* FindRow(std::string_view name) noexcept;

// What to hand out in place of `real`, which dlsym found under `name`. Disturbs dlerror.
void* WrapSymbol(const char* name, void* real) noexcept;

// After cuGetProcAddress or one of its kin has succeeded: replaces its answer.
void WrapFetched(const guard::Call& call) noexcept;

}  // namespace gpuguard::hooks
