#include "hooks/marker_calls.h"

namespace gpuguard::hooks {

MarkerCalls::MarkerCalls(OwnCalls call) : call_(call) {
  const bool hip = call.hip();
  call.Bind("StreamIsCapturing", is_capturing_);
  call.Bind(hip ? "HostRegister" : "MemHostRegister_v2", register_);
  call.Bind(hip ? "HostGetDevicePointer" : "MemHostGetDevicePointer_v2", device_pointer_);
  // CUDA's first version works only with an option of the kernel module.
  call.Bind(hip ? "StreamWriteValue32" : "StreamWriteValue32_v2", write_);
}

MarkerCalls::Pinned MarkerCalls::Pin(std::span<char> memory) const {
  return call_.DespiteCaptures([&] {
    Pinned pinned;
    pinned.status = call_(register_, memory.data(), memory.size(), kPinPortable | kPinMapped);
    pinned.already = pinned.status == kErrorAlreadyPinned;
    if (pinned.status == kSuccess || pinned.already) {
      pinned.status = call_(device_pointer_, &pinned.address, memory.data(), 0U);
    }
    // HIP finds the memory by either address, but 5.2 goes astray from that of any GPU but the
    // first.
    if (call_.hip()) pinned.address = reinterpret_cast<Address>(memory.data());
    if (pinned.status != kSuccess) pinned.address = 0;
    return pinned;
  });
}

int MarkerCalls::Write(Address stream, Address to, uint32_t value) const {
  stream = call_.Spelled(stream);
  int capture = kCaptureStatusNone;
  if (call_(is_capturing_, stream, &capture) != kSuccess || capture != kCaptureStatusNone) {
    return kCapturing;
  }
  return call_(write_, stream, to, value, 0U);
}

}  // namespace gpuguard::hooks
