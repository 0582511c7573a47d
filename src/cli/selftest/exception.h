#pragma once

#include "cli/selftest/child.h"
#include "cli/selftest/library.h"

namespace gpuguard::selftest {

// Asks for a size from oversize.h, and fails the check unless that throws as the manual says.
void ExpectException(const Job& job, size_t bytes, const Function<int(Address*, size_t)>& allocate,
                     const Function<int()>& last_error);

}  // namespace gpuguard::selftest
