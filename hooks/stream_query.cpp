#include "hooks/stream_query.h"

namespace gpuguard::hooks {

StreamQuery::StreamQuery(OwnCalls call) : call_(call) {
  call.Bind("StreamIsCapturing", is_capturing_);
  call.Bind("StreamQuery", query_);
}

bool StreamQuery::IsOutsideCapture(Address stream) const {
  int capture = kCaptureStatusNone;
  return is_capturing_ != nullptr &&
         call_.DespiteCaptures([&] { return is_capturing_(call_.Spelled(stream), &capture); }) ==
             kSuccess &&
         capture == kCaptureStatusNone;
}

std::optional<int> StreamQuery::Ask(Address stream) const {
  if (is_capturing_ == nullptr || query_ == nullptr) return std::nullopt;
  stream = call_.Spelled(stream);
  return call_.DespiteCaptures([&]() -> std::optional<int> {
    int capture = kCaptureStatusNone;
    const int status = is_capturing_(stream, &capture);
    if (IsSticky(call_.hip() ? Vendor::kHip : Vendor::kCuda, status)) {
      return status;
    }
    if (status != kSuccess || capture != kCaptureStatusNone) return std::nullopt;
    return query_(stream);
  });
}

}  // namespace gpuguard::hooks
