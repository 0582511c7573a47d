#include "base/large_stack.h"

#include "base/own_stack.h"

namespace gpuguard {

void RunOnLargeStack(const std::function<void()>& work) { RunOnOwnStack(size_t{4} << 20, work); }

}  // namespace gpuguard
