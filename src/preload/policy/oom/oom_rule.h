#pragma once

#include <string>
#include <typeinfo>

#include "base/settings.h"
#include "model/call.h"
#include "preload/policy/oom/entry_point.h"
#include "preload/record/thread_state.h"
#include "preload/throw/catcher.h"

// When an allocation failure becomes an exception; see docs/reference/exceptions.md.
namespace gpuguard::preload {

struct Ruling {
  log::OomOutcome outcome = log::OomOutcome::kNoHandler;
  std::string detail;
  unwind::Catcher catcher;
  // The failure is not ours to deal with, so the program's OOM handler is not called either.
  bool hands_off = false;
};

// Under `auto` it takes a handler that names our type; or, if the program has set an OOM handler,
// one that names std::bad_alloc.
Ruling RuleOn(const Call& call, const ProgramCall& origin, OomMode mode, bool has_oom_handler,
              ThreadState& thread);

// Whether an exception that the program's own OOM handler threw may go on.
bool HandlerMayThrow(const ProgramCall& origin, OomMode mode, const std::type_info* type);

}  // namespace gpuguard::preload
