#pragma once

#include <optional>

#include "hooks/own_calls.h"

namespace gpuguard::hooks {

class StreamQuery {
 public:
  explicit StreamQuery(OwnCalls call);

  // Queries a stream unless that could spoil a capture, this thread's or another's.
  std::optional<int> Ask(Address stream) const;
  bool IsOutsideCapture(Address stream) const;

 private:
  OwnCalls call_;
  int (*is_capturing_)(Address, int*) = nullptr;
  int (*query_)(Address) = nullptr;
};

}  // namespace gpuguard::hooks
