#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/selector.h"
#include "cli/commands/commands.h"
#include "log/reader.h"

namespace gpuguard::cli {

// Chooses calls. A call must pass every filter that was given, by any one of its values.
class EventFilter {
 public:
  // Throws std::invalid_argument for a value that no call could have.
  explicit EventFilter(const Options& options);

  // Whether anything but --last was given.
  bool narrows() const;
  // Oldest first. Says on stderr if the log has lost calls that might have been chosen.
  std::vector<log::Event> Choose(const log::Snapshot& log) const;

 private:
  bool PassesKernels(const log::Event& event, const log::HeapView& heap,
                     std::map<log::Ref, bool>& known) const;
  bool PassesOthers(const log::Event& event) const;

  std::set<std::string, std::less<>> kinds_;
  std::vector<Selector> kernels_;
  std::set<uint64_t> threads_;
  std::set<uint64_t> streams_;
  std::set<log::StreamType> stream_types_;
  bool errors_;
  uint64_t last_;
};

}  // namespace gpuguard::cli
