#pragma once

#include <cstddef>

namespace gpuguard::sim {

// Ends the process: for undefined behaviour, and for what the simulator does not implement.
[[noreturn, gnu::format(printf, 1, 2)]] void Fail(const char* format, ...);

// Appends `call` as one line to the file that SIMGPU_TRACE names, if it is set.
void Trace(const char* call);
// Likewise for SIMGPU_REQUESTS.
void TraceRequest(size_t bytes);
// Likewise for SIMGPU_TRUTH, but only the first time.
void TellTruth(const char* kernel);

}  // namespace gpuguard::sim
