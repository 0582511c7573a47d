#pragma once

#include <optional>
#include <string_view>

#include "hooks/row.h"
#include "model/call.h"

// Functions that are fetched by name get a thunk that is bound to the one function it stands for.
namespace gpuguard::hooks {

// The row for this exported name, or null. Some names have several; any one is given.
const Row* FindRow(std::string_view name) noexcept;

// False for the CUDA runtime, beneath which the driver's hooks still see everything.
bool IsOnlyView(const Row& row) noexcept;
// Whether unseen calls of this function can put work on a GPU, and so be the cause of a fault.
bool CanHideWork(std::string_view name) noexcept;

// Says in the report that `name` "was fetched", then `why` its calls are not recorded.
void NoteUnseen(Vendor vendor, std::string_view name, const char* why) noexcept;

// Set for a name that has no row but would need one, such as cuLaunchKernel_v9.
std::optional<Vendor> VendorOfUnknownForm(std::string_view name) noexcept;
// For a name that dlsym is asked for.
void NoteIfUnknownForm(const char* name) noexcept;

// What to hand out in place of `real`, which dlsym found under `name`.
void* WrapSymbol(const char* name, void* real) noexcept;

// After cuGetProcAddress or one of its kin has succeeded: replaces its answer.
void WrapFetched(const Call& call) noexcept;

}  // namespace gpuguard::hooks
