#pragma once

#include <map>
#include <span>
#include <vector>

#include "analysis/diagnose/blocks.h"
#include "log/hint.h"
#include "model/parameters.h"
#include "model/pointers.h"

namespace gpuguard::diagnose {

// Holds the arguments of launches against the allocations of one log.
class Examiner {
 public:
  // `status` is the error that is to be explained, or 0.
  Examiner(const log::Snapshot& log, int status, const HostMemory& host);

  // `fixed_at` is the moment at which the arguments were given: for a node, long before `launch`.
  // `finished` is a launch of the same kernel that ran well, or null.
  std::vector<log::Hint> Examine(const log::Event& launch, const log::Arguments& arguments,
                                 uint64_t fixed_at, const log::Event* finished);
  // The tensors that the arguments point into, apart from those that `hints` name.
  std::vector<log::Hint> Tensors(const log::Event& launch, const log::Arguments& arguments,
                                 uint64_t fixed_at, const std::vector<log::Hint>& hints);

 private:
  // One word that is, or may be, a pointer.
  struct Word {
    uint64_t value;
    const TypedParameter& parameter;
    const log::Event& launch;
    uint64_t fixed_at;
    uint64_t previous = 0;  // The word before it.
  };

  std::vector<log::Hint> HintsOf(const Word& word) const;
  std::vector<log::Hint> BlockHintsOf(const Word& word) const;
  std::optional<log::Hint> FreedTensor(const Word& word) const;
  const std::vector<TypedParameter>& ParametersFor(log::Ref kernel, log::Ref layout);
  std::optional<log::Hint> Stray(const Word& word) const;
  void Compare(std::vector<log::Hint>& hints, const Word& now, const Word& before) const;
  bool IsHost(uint64_t address) const;
  bool IsPyTorchs(log::Ref stack);

  const log::Snapshot& log_;
  const int status_;
  const HostMemory& host_;
  const Blocks blocks_;
  const Blocks tensors_;
  const bool follows_tensors_;
  std::map<std::pair<log::Ref, log::Ref>, std::vector<TypedParameter>> parameters_;
  std::map<log::Ref, bool> is_pytorchs_;
};

}  // namespace gpuguard::diagnose
