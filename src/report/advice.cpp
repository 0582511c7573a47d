#include "report/advice.h"

#include "support/text.h"

namespace gpuguard::report {

Explanation Explain(const log::Oom& oom, const log::HeapView& heap) {
  constexpr std::string_view kCatchIt =
      "Catch std::bad_alloc or gpuguard::OutOfMemory around the call to get an exception.";
  constexpr std::string_view kToReturn = "GPUGUARD_OOM=return gives the error code instead.";
  const auto returned = [](std::string_view why) {
    return Cat("Returned the error code: ", why, '.');
  };
  using enum log::OomOutcome;
  switch (oom.outcome) {
    case kThrown:
      return {"thrown", "Threw gpuguard::OutOfMemory; the context is usable.", kToReturn};
    case kHandlerThrew:
      return {"handler-threw", "The program's OOM handler threw; the context is usable.",
              kToReturn};
    case kModeReturn:
      return {"mode-return", returned("GPUGUARD_OOM=return is set"),
              "Unset it to get an exception where one would be caught."};
    case kPinned:
      return {"pinned", returned("programs often fall back from pinned host memory"),
              "GPUGUARD_OOM=throw throws for it too."};
    case kGenericHandler:
      return {"generic-handler", returned("the first handler is std::exception or catch (...)"),
              "Catch std::bad_alloc before it, or set GPUGUARD_OOM=throw."};
    case kNoHandler:
      return {"no-handler", returned("nothing would catch an exception"), kCatchIt};
    case kNoexcept:
      return {"noexcept", returned("an exception would reach a noexcept function"),
              "Catch std::bad_alloc inside that function to get an exception."};
    case kInterpreter:
      return {"interpreter",
              returned("an exception would reach an interpreter or another language"),
              "Check the code there, or catch std::bad_alloc in native code beneath it."};
    case kInFlight:
      return {"in-flight", returned("another exception is in flight"),
              "Check the code in destructors; no setting changes this."};
    case kCallerRecovers:
      return {"caller-recovers",
              returned(Cat(Printable(heap.Text(oom.detail)), " deals with it by itself")),
              "Catch that library's own error; no setting changes this."};
    case kBeneathRuntime:
      return {
          "beneath-runtime", returned("the call came through a vendor's runtime or library"),
          "For your own code, link with -cudart shared or gpuguard-relink to get an exception."};
    case kNoCxxRuntime:
      return {"no-cxx-runtime", returned("the handler's C++ runtime is linked statically"),
              "Link libstdc++ dynamically to get an exception."};
    case kNoAllocation:
      return {"no-allocation", returned("only allocation calls can throw"),
              "The driver needs free memory of its own, for code, stacks, streams and graphs."};
  }
  return {"unknown", returned("the log does not say why"), ""};
}

}  // namespace gpuguard::report
