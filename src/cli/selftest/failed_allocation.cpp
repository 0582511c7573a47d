#include "cli/selftest/failed_allocation.h"

#include <unistd.h>

#include "base/status.h"
#include "cli/selftest/catcher.h"
#include "cli/selftest/gpu.h"
#include "cli/selftest/outcome.h"

namespace gpuguard::selftest {
namespace {

constexpr int kIntegrated = 18;
// As on Grace Hopper, whose GPU memory is a NUMA node of the host. Access to pageable memory alone
// (HMM) leaves plain device memory on the card.
constexpr int kUsesHostPageTables = 100;

std::nullopt_t OnlyInjected(std::string_view reason) {
  Note(kDetail, Cat("only an injected failure was tried, since ", reason));
  return std::nullopt;
}

}  // namespace

std::optional<size_t> SafeOversize(const Job& job) {
  // Its attribute for an integrated GPU is 0 on some APUs.
  if (job.vendor == Vendor::kHip) return OnlyInjected("HIP does not tell every APU from a card");
  if (access("/dev/dxg", F_OK) == 0) return OnlyInjected("WSL lends the GPU the host's memory");
  const Api api = LoadApi(job.vendor);
  int device = 0;
  api.init(0);
  api.get_device(&device, job.device);
  for (const int attribute : {kIntegrated, kUsesHostPageTables}) {
    int shared = 1;
    if (api.device_attribute.Try(&shared, attribute, device) != 0 || shared != 0) {
      return OnlyInjected("this GPU may share the host's memory");
    }
  }
  size_t total = 0;
  api.total_memory(&total, device);
  return total + total / 16;
}

void ExpectException(const Job& job, size_t bytes, const Function<int(Address*, size_t)>& allocate,
                     const Function<int()>& last_error) {
  std::string why_not;
  const auto catcher = Library::Open(job.catcher, why_not);
  if (!catcher) GiveUp(why_not);
  const auto attempt = reinterpret_cast<decltype(&gpuguard_selftest_allocate)>(
      catcher->Find("gpuguard_selftest_allocate"));
  if (attempt == nullptr) GiveUp(job.catcher, " is damaged");

  Allocation request{.block = 1, .bytes = bytes};
  attempt(allocate.address(), &request);
  if (request.thrown_bytes == 0) {
    Fail(allocate.name(), " of ", HumanBytes(request.bytes), " gave ",
         ErrorName(job.vendor, request.status), ", and no exception");
  }
  if (request.thrown_bytes != request.bytes) Fail("the exception gives the wrong size");
  if (request.block != 0) Fail("the exception left the pointer set");
  if (last_error && last_error.Try() != kSuccess) {
    Fail("the exception left the last error set");
  }
}

}  // namespace gpuguard::selftest
