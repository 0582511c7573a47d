#pragma once

#include <optional>

// The ways out of a process that run no exit handlers. All of this is async-signal-safe, keeps
// errno, and does nothing in a child of vfork.
namespace gpuguard::preload {

void BeforeImmediateExit(std::optional<int> status) noexcept;
void BeforeExec() noexcept;
void AfterFailedExec() noexcept;

}  // namespace gpuguard::preload
