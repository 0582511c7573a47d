#pragma once

#include <cstdint>

#include "preload/throw/module.h"

namespace gpuguard::unwind {

// Where the code at a landing pad can lead. The tables alone do not say: g++ lists a pad that ends
// in std::terminate as a cleanup, and clang lists it as catch (...). Both ways of every branch are
// taken, so this covers all the handlers that share the pad.
struct PadFlow {
  // Before any handler is entered.
  bool terminates = false;
  bool resumes = false;
  bool enters_handler = false;
  bool incomplete = false;  // Some code could not be read, or there was too much of it.

  // Inside the handlers.
  bool handler_may_finish = false;
  bool handler_terminates = false;
  uintptr_t rethrow = 0;  // An address inside a call that `throw;` makes.
};

PadFlow FollowLandingPad(const Module& module, uintptr_t landing_pad);

}  // namespace gpuguard::unwind
