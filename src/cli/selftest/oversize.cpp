#include "cli/selftest/oversize.h"

#include <unistd.h>

#include "base/text.h"
#include "cli/selftest/gpu.h"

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

}  // namespace gpuguard::selftest
