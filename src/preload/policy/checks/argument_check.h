#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>

#include "model/parameters.h"
#include "preload/record/check_api.h"
#include "preload/verdict/violations.h"

namespace gpuguard::preload {

// GPUGUARD_CHECK=args: finds the pointer for which a call must be refused, and warns of those that
// are only odd. A refusal rests on the vendor's word as well as on the ledger, which does not have
// a module's variables or what another API has shared.
class ArgumentCheck {
 public:
  ArgumentCheck(Session& session, Violations& violations)
      : session_(session), violations_(violations) {}

  // These are of `thread.event`.
  std::optional<log::Violation> OfLaunch(const Call& call, const CheckApi& api,
                                         ThreadState& thread);
  std::optional<log::Violation> OfTransfer(const Call& call, const CheckApi& api,
                                           ThreadState& thread);
  // Follows the thread's allocations, to know which one has failed.
  static void NoteAllocation(const Call& call, ThreadState& thread);

 private:
  enum class Answer { kAllow, kNote, kWarn, kRefuse };

  // What one of a kernel's arguments has been.
  struct Past {
    std::atomic<bool> was_pointer = false;
    std::atomic<bool> was_optional = false;  // Null, and no allocation had failed.
    std::atomic<bool> noted_host = false;
  };
  struct Signature {
    std::vector<TypedParameter> parameters;
    std::vector<Past> past;
    bool of_library = false;
  };
  // One pointer of the call, and what is known of it.
  struct Pointer {
    const Call& call;
    const CheckApi& api;
    log::Violation violation;
    const log::Event* failure;  // The thread's unrecovered one, or null.
    bool left_by_failure;
  };

  Signature& SignatureOf(const ThreadState& thread);
  Pointer PointerAt(Address value, const Call& call, const CheckApi& api,
                    const ThreadState& thread) const;
  bool FindLive(Address address, log::Freed& where);
  bool FindFreed(Address address, log::Freed& where);
  bool IsFreed(Pointer& pointer, const CheckApi::Located& located);
  static bool BlameFailure(Pointer& pointer);

  Answer OnNull(Pointer& pointer, bool typed, bool of_library, Past& past);
  Answer OnLive(Pointer& pointer, const TypedParameter& parameter, bool of_library);
  Answer OnStray(Pointer& pointer, bool typed, bool of_library, Past& past);
  Answer OnWord(Pointer& pointer, const TypedParameter& parameter, bool of_library, Past& past);
  Answer OnOverrun(Pointer& pointer, uint64_t bytes);
  Answer OnRange(Pointer& pointer, uint64_t bytes, bool must_be_gpu);
  // True to refuse.
  bool Act(Answer answer, const Pointer& pointer, ThreadState& thread);

  Session& session_;
  Violations& violations_;
  // Under the session's lock.
  std::map<std::pair<log::Ref, const Layout*>, Signature> signatures_;
};

}  // namespace gpuguard::preload
