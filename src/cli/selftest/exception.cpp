#include "cli/selftest/exception.h"

#include "base/status.h"
#include "cli/selftest/catcher.h"
#include "cli/selftest/outcome.h"

namespace gpuguard::selftest {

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
