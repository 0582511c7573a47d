#include "preload/stacks/walk.h"

#include <optional>

#include "base/readable.h"
#include "preload/stacks/frame_rule.h"

namespace gpuguard::stacks {
namespace {

using Kind = FrameRule::Kind;
using FramePointer = FrameRule::FramePointer;

// Code without unwind tables is taken to start with `push %rbp; mov %rsp, %rbp`, and to have a
// frame of modest size. On aarch64 a frame pointer does not tell where its frame ends.
constexpr FrameRule kGuessedRule = {Kind::kByFramePointer, FramePointer::kFromCfa, 16, -8, -16};
constexpr uintptr_t kLargestGuessedFrame = 16384;
#if defined(__x86_64__)
constexpr bool kCanGuess = true;
#else
constexpr bool kCanGuess = false;
#endif

uintptr_t WithoutAuthenticationCode(uintptr_t address) {
#if defined(__aarch64__)
  // xpaclri, which does nothing on a processor without pointer authentication.
  asm("mov x30, %0\n hint 7\n mov %0, x30" : "+r"(address) : : "x30");
#endif
  return address;
}

// A position on the stack. Registers are known by where they were saved, and read only if needed.
class Cursor {
 public:
  Cursor(const Origin& origin, std::vector<StackWord>* words)
      : stack_pointer_(origin.base),
        frame_pointer_at_(origin.frame),
        return_address_at_(origin.frame + sizeof(uintptr_t)),
        readable_page_(origin.frame / kSmallestPageSize),
        words_(words) {}

  uintptr_t stack_pointer() const { return stack_pointer_; }
  // 0 at the end of the stack.
  uintptr_t ReturnAddress() { return WithoutAuthenticationCode(Read(return_address_at_)); }

  // To the caller's frame. False if the rule needs a register that is not known.
  bool Step(const FrameRule& rule) {
    if (rule.kind == Kind::kUnsupported) return false;
    uintptr_t frame_pointer = 0;
    if (rule.kind != Kind::kByStackPointer ||
        rule.frame_pointer == FramePointer::kFromFramePointer) {
      if (frame_pointer_at_ == 0) return false;
      frame_pointer = Read(frame_pointer_at_);
    }
    uintptr_t cfa = rule.kind == Kind::kByStackPointer ? stack_pointer_ : frame_pointer;
    cfa += rule.cfa_offset;
    if (rule.kind == Kind::kRealigned) cfa = Read(cfa);

    stack_pointer_ = cfa;
    return_address_at_ = cfa + rule.return_address_offset;
    if (rule.frame_pointer == FramePointer::kUnknown) {
      frame_pointer_at_ = 0;
    } else if (rule.frame_pointer != FramePointer::kUntouched) {
      frame_pointer_at_ = rule.frame_pointer == FramePointer::kFromCfa ? cfa : frame_pointer;
      frame_pointer_at_ += rule.frame_pointer_offset;
    }
    return true;
  }

 private:
  // 0 if it cannot be read.
  __attribute__((no_sanitize("address", "thread"))) uintptr_t Read(uintptr_t address) {
    const uintptr_t page = address / kSmallestPageSize;
    if (address % sizeof(uintptr_t) != 0 || (page != readable_page_ && !IsPageReadable(address))) {
      return 0;
    }
    readable_page_ = page;
    const uintptr_t value = *reinterpret_cast<const uintptr_t*>(address);
    if (words_ != nullptr) words_->push_back({address, value});
    return value;
  }

  uintptr_t stack_pointer_;
  uintptr_t frame_pointer_at_;
  uintptr_t return_address_at_;
  uintptr_t readable_page_;
  std::vector<StackWord>* words_;
};

}  // namespace

size_t Walk(const Origin& origin, std::span<uintptr_t> out, std::vector<StackWord>* words) {
  struct Progress {
    size_t frames;
    size_t words;
  };
  // What follows a guess counts only if it leads to the root of the stack, or fills `out`.
  std::optional<Progress> before_guess;
  Cursor cursor(origin, words);
  size_t count = 0;
  size_t skipped = 0;
  while (const uintptr_t address = cursor.ReturnAddress()) {
    if (count != 0 || address == origin.caller) {
      out[count++] = address;
    } else if (++skipped > kMostSkippedFrames) {
      return 0;
    }
    if (count == out.size()) return count;

    const FrameRule rule = RuleAt(address);
    if (rule.kind == Kind::kOutermost) return count;
    if (rule.kind == Kind::kNoTables) {
      if (!before_guess) before_guess = {count, words != nullptr ? words->size() : 0};
      const uintptr_t bottom = cursor.stack_pointer() + kGuessedRule.cfa_offset;
      if (!kCanGuess || !cursor.Step(kGuessedRule) ||
          cursor.stack_pointer() - bottom > kLargestGuessedFrame) {
        break;
      }
    } else if (!cursor.Step(rule)) {
      if (!before_guess) return 0;
      break;
    }
  }
  if (!before_guess) return count;
  if (words != nullptr) words->resize(before_guess->words);
  return before_guess->frames;
}

}  // namespace gpuguard::stacks
