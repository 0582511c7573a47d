#include "analysis/render/process_ending.h"

#include "base/text.h"
#include "log/identity.h"

namespace gpuguard::render {

std::string_view UnfinishedHeadline(const log::Snapshot& log) {
  const log::State state = log::StateOf(log);
  if (state == log::State::kUnknown) return "the job was told to end with GPU work in flight";
  return state == log::State::kExited ? "the process exited in the middle of a GPU call"
                                      : "the process vanished with GPU work in flight";
}

std::string UnfinishedCause(const log::Snapshot& log) {
  const log::State state = log::StateOf(log);
  if (state == log::State::kUnknown) {
    return Cat("This is the last copy of the log after signal ", log.header.end_signal, '.');
  }
  return state == log::State::kExited ? Cat("It called _exit(", log.header.origin.exit_status, ").")
                                      : "It was killed or crashed.";
}

}  // namespace gpuguard::render
