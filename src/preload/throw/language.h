#pragma once

#include <optional>

#include "preload/throw/frame_entry.h"
#include "preload/throw/module.h"

namespace gpuguard::unwind {

// Who would deal with an exception in a frame.
struct Language {
  enum Kind {
    kNone,        // Nobody: it passes.
    kC,           // C with cleanups, such as pthread_once.
    kCxx,         // A C++ runtime that exports its entry points.
    kPrivateCxx,  // One that is linked statically and hidden.
    kForeign,     // An interpreter, a bridge or another language.
    kLoader,      // The dynamic loader, which would be left holding its lock.
  };

  Kind kind;
  std::optional<Module> runtime = std::nullopt;  // For kCxx.
};

Language LanguageOf(const Module& module, const FrameEntry& entry);

}  // namespace gpuguard::unwind
