#pragma once

#include <optional>

#include "hooks/abi.h"

namespace gpuguard::hooks {

struct StreamFunctions {
  int (*exchange_capture_mode)(int*);
  int (*is_capturing)(Address, int*);
  int (*query)(Address);
};

// Queries a stream unless that could spoil a capture, this thread's or another's.
std::optional<int> QuerySafely(const StreamFunctions& functions, log::Vendor vendor,
                               Address stream);

}  // namespace gpuguard::hooks
