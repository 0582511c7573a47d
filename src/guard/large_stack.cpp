#include "guard/large_stack.h"

#include "support/own_stack.h"

namespace gpuguard::guard {

void RunOnLargeStack(const std::function<void()>& work) { RunOnOwnStack(size_t{4} << 20, work); }

}  // namespace gpuguard::guard
