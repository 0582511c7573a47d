#pragma once

#include <cstdint>

#include "preload/throw/frames.h"

// Runs code of ours between a function's return and its caller, so that an exception need not
// cross that function.
namespace gpuguard::unwind {

// Where `callee` keeps its return address into `caller`. Null if that must not be changed: it is
// signed, a shadow stack has a copy, or this thread has a return diverted already.
uintptr_t* FindReturnSlot(const Frame& callee, const Frame& caller);

// When the function returns, its result goes to `then`, which runs as if the caller had called it
// in the function's place. Until then, the stack seems to end at the function.
void DivertReturn(uintptr_t* slot, int (*then)(int result));

}  // namespace gpuguard::unwind
