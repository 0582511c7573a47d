#pragma once

#include <optional>

#include "cli/selftest/child.h"
#include "cli/selftest/library.h"

// The two safe ways to make an allocation fail. A request for too much managed memory, pool memory
// or memory that is shared with the host can succeed, and then hang the GPU or the machine.
namespace gpuguard::selftest {

// Beneath this setting gpuguard itself fails a request of this size.
inline constexpr char kInjection[] = "GPUGUARD_FAIL_ALLOC=over:8M";
inline constexpr size_t kInjectedBytes = 16 << 20;

// A size somewhat above the GPU's, for plain device memory alone. Nothing, with the reason as the
// check's detail, unless that memory is known to be apart from the host's.
std::optional<size_t> SafeOversize(const Job& job);

// Asks for one of those sizes, and fails the check unless that throws as the manual says.
void ExpectException(const Job& job, size_t bytes, const Function<int(Address*, size_t)>& allocate,
                     const Function<int()>& last_error);

}  // namespace gpuguard::selftest
