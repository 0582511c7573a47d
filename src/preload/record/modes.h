#pragma once

#include "base/selector.h"

namespace gpuguard::preload {

// The selectors in force. A call keeps those that it began with, so that a policy that has acted
// before the call always acts after it too.
struct Modes {
  Selector sync;
  Selector markers;
  bool waits = false;  // Some policy waits for streams.
};

}  // namespace gpuguard::preload
