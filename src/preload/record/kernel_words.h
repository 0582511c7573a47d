#pragma once

#include <map>
#include <vector>

#include "model/parameters.h"
#include "preload/record/session.h"

namespace gpuguard::preload {

// Eight aligned bytes of a launch's arguments, which may be a pointer.
struct KernelWord {
  Address value = 0;
  Address address = 0;  // Where the program has them; 0 if it gave them in one buffer.
  uint16_t argument = 0;
  uint16_t offset = 0;  // Within the argument.
  bool is_pointer = false;
  bool in_struct = false;
};

// Thread-safe.
class KernelWords {
 public:
  explicit KernelWords(Session& session) : session_(session) {}

  // Of `thread.event`, before it is made. Arguments whose type is a signed number are left out.
  std::vector<KernelWord> Of(const Call& call, const ThreadState& thread);

 private:
  using Parameters = std::vector<TypedParameter>;

  const Parameters& ParametersOf(const Call& call, const ThreadState& thread);

  Session& session_;
  std::map<std::pair<log::Ref, const Layout*>, Parameters> known_;  // Under the session's lock.
};

// In the kernel's last launch before the call with that number, if the log still has it.
bool WasNullBefore(const log::Snapshot& log, uint64_t sequence, const KernelWord& word,
                   const ThreadState& thread);

// The types of a kernel's parameters, where its name is sure to list them all. That is so for what
// nvcc compiled, but Numba, for one, passes several words for each array that it names.
std::optional<std::vector<std::string>> ParameterTypesOf(const Call& call,
                                                         std::string_view mangled);

}  // namespace gpuguard::preload
