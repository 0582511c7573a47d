// The hooks on the HSA runtime, which lies beneath HIP.

#include "guard/engine.h"
#include "hooks/hip_parameters.h"
#include "hooks/side_hook.h"

namespace gpuguard::hooks {
namespace {

constexpr int kHsaError = 0x1000;

}  // namespace

SIDE_HOOK(int, hsa_code_object_reader_create_from_memory, "ROCR_1")
(const char* file, size_t size, void* reader) {
  const auto real = REAL(hsa_code_object_reader_create_from_memory);
  const int status = real != nullptr ? real(file, size, reader) : kHsaError;
  if (status == 0 && guard::IsEnabled()) NoteCodeObject({file, size});
  return status;
}

}  // namespace gpuguard::hooks
