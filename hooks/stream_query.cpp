#include "hooks/stream_query.h"

#include "diagnose/errors.h"

namespace gpuguard::hooks {

std::optional<int> QuerySafely(const StreamFunctions& functions, log::Vendor vendor,
                               Address stream) {
  if (functions.is_capturing == nullptr || functions.query == nullptr) return std::nullopt;
  int mode = kCaptureModeRelaxed;
  const bool relaxed = functions.exchange_capture_mode != nullptr &&
                       functions.exchange_capture_mode(&mode) == diagnose::kSuccess;
  int capture = kCaptureStatusNone;
  const int status = functions.is_capturing(stream, &capture);
  std::optional<int> result;
  if (diagnose::IsSticky(vendor, status)) {
    result = status;
  } else if (status == diagnose::kSuccess && capture == kCaptureStatusNone) {
    result = functions.query(stream);
  }
  if (relaxed) functions.exchange_capture_mode(&mode);
  return result;
}

}  // namespace gpuguard::hooks
