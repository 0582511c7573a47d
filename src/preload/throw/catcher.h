#pragma once

#include <cstddef>
#include <cstdint>
#include <typeinfo>

// Asks, without throwing, what would become of an exception thrown from a hook.
namespace gpuguard::unwind {

enum class Outcome {
  kSpecific,      // Caught by a handler that names the type, or a base other than std::exception.
  kGeneric,       // Caught by std::exception or catch (...).
  kNoHandler,     // Reaches the end of the stack, or a frame without unwind tables.
  kNoexcept,      // Reaches a frame that would call std::terminate.
  kInterpreter,   // Reaches an interpreter, a foreign-function bridge or another language first.
  kInFlight,      // The thread is already unwinding for another exception.
  kNoCxxRuntime,  // Caught, but by code whose C++ runtime cannot be reached.
};

// The host's C++ runtime, as the catching code sees it.
struct HostRuntime;

struct Catcher {
  Outcome outcome = Outcome::kNoHandler;
  size_t depth = 0;       // Frames from the hook's caller (0) to the one that decided.
  uintptr_t address = 0;  // The return address in that frame.
  const HostRuntime* runtime = nullptr;  // Set for kSpecific and kGeneric.
  bool names_our_type = false;           // The handler is for gpuguard::OutOfMemory itself.
};

// Searches outwards from the frame whose return address is `caller`. `type` is a type of the
// host's; null stands for gpuguard::OutOfMemory.
Catcher FindCatcher(uintptr_t caller, const std::type_info* type) noexcept;

}  // namespace gpuguard::unwind
