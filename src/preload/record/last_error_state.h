#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "log/misuse.h"

namespace gpuguard::preload {

// What one thread has left in the last error of one copy of a runtime.
struct LeftError {
  uintptr_t runtime = 0;
  uintptr_t caller = 0;
  log::Event call;
  // The newest successes since; they have no `api` until there is one.
  log::Event launch = {};
  log::Event work = {};
};

// A failed launch that its thread may yet deal with.
struct FailedLaunch {
  log::Misuse* record = nullptr;
  log::Event call;
  std::string kernel;    // Mangled.
  bool by_stub = false;  // So the program did not get the result.
  bool unread = false;   // It is in the last error, and nothing has looked.
  bool may_retry = true;
  bool ignored = false;  // It is counted so in the record.
};

struct LastErrorState {
  bool empty() const { return left.empty() && launches.empty() && !refused_by; }

  std::vector<LeftError> left;
  std::vector<FailedLaunch> launches;
  std::optional<Vendor> refused_by;  // See record/refusal.h.
};

}  // namespace gpuguard::preload
