#include "cli/commands/visit_log.h"

#include <new>

#include "base/text.h"
#include "cli/commands/read_limits.h"

namespace gpuguard::cli {
namespace {

bool trusting = false;

}  // namespace

void TrustAllLogs() { trusting = true; }

void VisitLog(const std::string& file, std::optional<int32_t> rank,
              const std::function<void(const log::Snapshot&)>& visit) {
  ReadLimits limits(file);
  try {
    log::Snapshot log = log::ReadFile(file);
    if (rank) log.header.rank = *rank;
    if (trusting) {
      log.heap.set_reach(log::Reach::kSources);
    } else if (log.heap.reach() != log::Reach::kSources || !log.damage.empty()) {
      limits.Allow(ReadLimits::CapsFor(log.events.size()));
    }
    visit(log);
    if (!log.damage.empty()) throw log::ReadError(Join(log.damage, "; "));
  } catch (const std::bad_alloc&) {
    throw log::ReadError(limits.OutOfMemory());
  }
}

}  // namespace gpuguard::cli
