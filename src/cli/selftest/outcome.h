#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "base/text.h"

namespace gpuguard::selftest {

enum class Outcome {
  kPassed,
  kMeasured,
  kFailed,
  kSkipped,  // This machine lacks what the check is about.
  kNotRun,   // Something kept the check from an answer.
};

// Ends a check, in its child process or in its judge.
class Stop : public std::runtime_error {
 public:
  Stop(Outcome outcome, const std::string& reason) : runtime_error(reason), outcome_(outcome) {}
  Outcome outcome() const { return outcome_; }

 private:
  Outcome outcome_;
};

template <class... Parts>
[[noreturn]] void Fail(const Parts&... reason) {
  throw Stop(Outcome::kFailed, Cat(reason...));
}

template <class... Parts>
[[noreturn]] void Skip(const Parts&... reason) {
  throw Stop(Outcome::kSkipped, Cat(reason...));
}

template <class... Parts>
[[noreturn]] void GiveUp(const Parts&... reason) {
  throw Stop(Outcome::kNotRun, Cat(reason...));
}

}  // namespace gpuguard::selftest
