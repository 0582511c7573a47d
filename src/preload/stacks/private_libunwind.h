#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// libunwind, loaded for our use alone and made safe to run inside any host.
namespace gpuguard::stacks::libunwind {

// Loads it on the first call. False if it is missing, if the host has its own, while another thread
// is loading it, and in a child that inherited one of its locks.
bool Available() noexcept;

// The return addresses of the calling thread, ours included. Only if Available().
size_t Backtrace(std::span<uintptr_t> out) noexcept;

}  // namespace gpuguard::stacks::libunwind
