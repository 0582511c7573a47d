#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "log/details.h"
#include "model/call.h"

namespace gpuguard::hooks {

// The explicit parameters of the kernel `call.address`, or nothing where there is any doubt. A
// kernel from a compressed fat binary is known only after this thread has launched it. It makes no
// vendor call.
std::optional<std::vector<log::Parameter>> HipParameters(const Call& call,
                                                         const std::string& mangled_name);

// Around each of HIP's calls that is not recorded: these load, name and unload modules.
void BeforeHipModuleCall(const Call& call) noexcept;
void AfterHipModuleCall(const Call& call, int status) noexcept;

// HIP is handing this ELF file to the HSA runtime.
void NoteCodeObject(std::string_view file) noexcept;

}  // namespace gpuguard::hooks
