#include "preload/throw/catcher.h"

#include <unwind.h>

#include <cerrno>
#include <optional>

#include "preload/throw/frame_entry.h"
#include "preload/throw/host_runtime.h"
#include "preload/throw/landing_pad.h"
#include "preload/throw/language.h"
#include "preload/throw/lsda.h"
#include "preload/throw/module.h"

namespace gpuguard::unwind {
namespace {

constexpr int kMostRethrowsInOneFrame = 16;

// Takes the frames from the innermost outwards. Each Visit returns true when the answer is known.
class Search {
 public:
  Search(uintptr_t caller, const TypeInfo* thrown) : caller_(caller), thrown_(thrown) {}

  const Catcher& result() const { return result_; }

  bool Visit(uintptr_t address, bool interrupted) {
    if (!started_ && address != caller_) return false;
    if (address == 0) return true;
    result_.depth += started_ ? 1 : 0;
    result_.address = address;
    started_ = true;
    // A signal stops a function between calls, where its tables do not hold.
    if (interrupted) return Decide(Outcome::kNoHandler);

    const uintptr_t pc = address - 1;
    const std::optional<Module> module = Module::Containing(pc);
    const std::optional<FrameEntry> entry = module ? FindFrameEntry(*module, pc) : std::nullopt;
    if (!module || !entry) return Decide(Outcome::kNoHandler);

    const Language language = LanguageOf(*module, *entry);
    switch (language.kind) {
      case Language::kNone:
        return false;
      case Language::kC:
        crossed_c_cleanup_ = true;
        return false;
      case Language::kCxx:
      case Language::kPrivateCxx:
        return VisitCxx(*module, language.runtime, pc);
      case Language::kForeign:
        return Decide(Outcome::kInterpreter);
      case Language::kLoader:
        break;
    }
    return Decide(Outcome::kNoHandler);
  }

 private:
  Catcher Here(Outcome outcome) const { return {outcome, result_.depth, result_.address}; }

  bool Decide(Outcome outcome) {
    result_.outcome = outcome;
    return true;
  }

  // Forbids the throw but keeps searching: if no handler exists, that is the reason to report.
  void Doubt(Outcome outcome) {
    if (!doubt_) doubt_ = Here(outcome);
  }

  bool VisitCxx(const Module& module, const std::optional<Module>& library, uintptr_t pc) {
    if (library && HasExceptionInFlight(*library)) return Decide(Outcome::kInFlight);
    // Two runtimes may use two unwinders, and neither can read the other's state.
    const uintptr_t thrower = library ? library->Export("__cxa_throw") : 0;
    if (thrower_ == 0) thrower_ = thrower;
    if (thrower == 0 || thrower != thrower_) Doubt(Outcome::kNoCxxRuntime);
    const TypeIdentity identity = library ? TypeIdentityOf(*library) : TypeIdentity::kByName;

    for (int i = 0; i < kMostRethrowsInOneFrame; ++i) {
      const std::optional<FrameEntry> entry = FindFrameEntry(module, pc);
      if (!entry || entry->lsda == 0) return false;
      const Action action = Lsda(module, *entry).FindAction(pc, thrown_, identity);
      if (action.kind == Action::kPass) return false;
      if (action.kind == Action::kTerminate) break;

      const PadFlow flow = FollowLandingPad(module, action.landing_pad);
      if (action.kind == Action::kCleanUp) return VisitCleanup(module, flow);
      if (Terminates(action, flow)) break;
      NoteHandler(module, library, action, flow);
      // Containers clean up with catch (...) and throw, so someone further out must catch it too.
      if (flow.rethrow == 0 || flow.handler_may_finish) {
        result_ = doubt_.value_or(first_handler_);
        return true;
      }
      pc = flow.rethrow;
    }
    return Decide(Outcome::kNoexcept);
  }

  bool VisitCleanup(const Module& module, const PadFlow& flow) {
    // Even if another path resumes unwinding: an inlined ~thread terminates if it is joinable.
    if (flow.terminates) return Decide(Outcome::kNoexcept);
    if (!flow.resumes || flow.incomplete) {
      Doubt(module.Imports("_Unwind_Resume") ? Outcome::kNoexcept : Outcome::kNoCxxRuntime);
    }
    return false;
  }

  static bool Terminates(const Action& action, const PadFlow& flow) {
    // Only catch (...) can be clang's noexcept. A typed handler's pad terminates for other types.
    if (action.handler == nullptr && flow.terminates) return true;
    return flow.handler_terminates && !flow.handler_may_finish;
  }

  void NoteHandler(const Module& module, const std::optional<Module>& library, const Action& action,
                   const PadFlow& flow) {
    if (action.handler == nullptr && (!flow.enters_handler || flow.incomplete)) {
      Doubt(Outcome::kNoexcept);
    }
    if (!library) return;
    // C's cleanups use libgcc's unwinder, and libc++abi may be using LLVM's.
    if (crossed_c_cleanup_ && TypeIdentityOf(*library) == TypeIdentity::kByAddress) {
      Doubt(Outcome::kNoCxxRuntime);
    }
    if (first_handler_.runtime != nullptr) return;
    const bool generic = action.handler == nullptr || IsStdException(*action.handler);
    first_handler_ = Here(generic ? Outcome::kGeneric : Outcome::kSpecific);
    first_handler_.names_our_type = !generic && IsOutOfMemory(*action.handler);
    first_handler_.runtime = PrepareRuntime(*library, module, action.handler);
    if (first_handler_.runtime == nullptr) Doubt(Outcome::kNoCxxRuntime);
  }

  uintptr_t caller_;
  const TypeInfo* thrown_;
  bool started_ = false;
  bool crossed_c_cleanup_ = false;
  uintptr_t thrower_ = 0;
  std::optional<Catcher> doubt_;
  Catcher first_handler_;
  Catcher result_;
};

_Unwind_Reason_Code VisitFrame(_Unwind_Context* frame, void* search) {
  int interrupted = 0;
  const uintptr_t address = _Unwind_GetIPInfo(frame, &interrupted);
  const bool done = static_cast<Search*>(search)->Visit(address, interrupted != 0);
  return done ? _URC_END_OF_STACK : _URC_NO_REASON;
}

}  // namespace

Catcher FindCatcher(uintptr_t caller, const std::type_info* type) noexcept {
  const int host_errno = errno;
  Search search(caller, reinterpret_cast<const TypeInfo*>(type));
  _Unwind_Backtrace(VisitFrame, &search);
  errno = host_errno;
  return search.result();
}

}  // namespace gpuguard::unwind
