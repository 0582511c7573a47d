#include "hooks/check_calls.h"

#include <algorithm>
#include <array>

namespace gpuguard::hooks {

CheckCalls::CheckCalls(OwnCalls call) : call_(call) {
  const bool hip = call.hip();
  call.Bind("StreamCreateWithPriority", create_stream_);
  call.Bind("StreamSynchronize", wait_for_stream_);
  call.Bind("MemsetD8Async", set_);
  call.Bind(hip ? "MemcpyDtoHAsync" : "MemcpyDtoHAsync_v2", copy_to_host_);
  call.Bind("DeviceGetAttribute", device_attribute_);
  if (hip) {
    call.Bind("MemGetAddressRange", address_range_);
    call.Bind("PeekAtLastError", peek_at_last_error_);
    call.Bind("GetDevice", get_device_);
    call.Bind("SetDevice", set_device_);
  } else {
    call.Bind("StreamDestroy_v2", destroy_stream_);
    call.Bind("PointerGetAttributes", pointer_attributes_);
    call.Bind("CtxPushCurrent_v2", push_context_);
    call.Bind("CtxPopCurrent_v2", pop_context_);
  }
}

// A failure of ours must not replace an error that the program has yet to read. Before ROCm 7, the
// program's own call is about to wipe that anyway, as any success does.
bool CheckCalls::MayFail() const {
  int device = 0;
  return call_(get_device_, &device) == kSuccess && peek_at_last_error_ != nullptr &&
         peek_at_last_error_() == kSuccess;
}

// HIP's streams of one priority share a few queues, where ours could get behind an endless kernel.
Address CheckCalls::NewStream() const {
  constexpr int kHighPriority = -1;
  Address stream = 0;
  return call_(create_stream_, &stream, kStreamNonBlocking, kHighPriority) == kSuccess ? stream : 0;
}

// HIP 5.2 never returns from destroying a stream while a pool holds a freed block.
Address CheckCalls::KeptStream() const {
  int device = -1;
  if (call_(get_device_, &device) != kSuccess || device < 0 || device >= std::ssize(kept_))
    return 0;
  if (kept_[device] == 0) kept_[device] = NewStream();
  return kept_[device];
}

void CheckCalls::ForgetStream(int device) const {
  if (device >= 0 && device < std::ssize(kept_)) kept_[device] = 0;
}

// On CUDA none is kept, since a context can end at any release.
template <class Submit>
bool CheckCalls::OnOwnStream(Submit submit) const {
  return call_.DespiteCaptures([&] {
    bool done = false;
    if (const Address stream = call_.hip() ? KeptStream() : NewStream()) {
      const bool submitted = submit(stream);
      done = call_(wait_for_stream_, stream) == kSuccess && submitted;
      if (!call_.hip()) call_(destroy_stream_, stream);
    }
    return done;
  });
}

std::optional<CheckCalls::Located> CheckCalls::Locate(Address address) const {
  Located located;
  if (call_.hip()) {
    if (address_range_ == nullptr || !MayFail()) return std::nullopt;
    located.known =
        call_(address_range_, &located.range.address, &located.range.bytes, address) == kSuccess;
    return located;
  }
  unsigned type = 0;
  std::array names = {kPointerMemoryType, kPointerContext, kPointerRangeStart, kPointerRangeSize};
  std::array<void*, 4> values = {&type, &located.context, &located.range.address,
                                 &located.range.bytes};
  if (call_(pointer_attributes_, static_cast<unsigned>(names.size()), names.data(), values.data(),
            address) != kSuccess) {
    return std::nullopt;
  }
  located.known = type != 0;
  return located;
}

std::optional<bool> CheckCalls::ReadsHostMemory(int device) const {
  int reads = 0;
  const int name = call_.hip() ? kHipPageableAccess : kPageableAccess;
  // A thread's first call comes before it has a device, and the runtime then takes the first.
  if (call_(device_attribute_, &reads, name, std::max(device, 0)) != kSuccess) return std::nullopt;
  return reads != 0;
}

bool CheckCalls::FillInOrder(Address stream, std::span<const Fill> fills) const {
  return std::ranges::all_of(fills, [&](const Fill& fill) {
    return call_(set_, fill.range.address, fill.value, fill.range.bytes, call_.Spelled(stream)) ==
           kSuccess;
  });
}

bool CheckCalls::FillNow(std::span<const Fill> fills) const {
  return OnOwnStream([&](Address stream) { return FillInOrder(stream, fills); });
}

bool CheckCalls::Read(Address context, std::span<const Range> ranges, char* out) const {
  // HIP's context is its device, from 1.
  const int device = static_cast<int>(context) - 1;
  int before = device;
  const bool entered = call_.hip()
                           ? call_(get_device_, &before) == kSuccess &&
                                 (before == device || call_(set_device_, device) == kSuccess)
                           : call_(push_context_, context) == kSuccess;
  if (!entered) return false;
  const bool read = OnOwnStream([&](Address stream) {
    for (const Range& range : ranges) {
      if (call_(copy_to_host_, out, range.address, range.bytes, stream) != kSuccess) return false;
      out += range.bytes;
    }
    return true;
  });
  if (!call_.hip()) call_(pop_context_, &context);
  if (before != device) call_(set_device_, before);
  return read;
}

// The runtime is made to fail for real, in a way that has no other effect. A last error of our own
// could not be kept in step with every call that sets or clears the runtime's.
bool FailWithInvalidValue(const Call& call) {
  if (call.api->layer == Layer::kDriver) return true;
  const bool hip = call.api->vendor == Vendor::kHip;
  int (*get_version)(int*) = nullptr;
  BindBeside(call.real, hip ? "hipDriverGetVersion" : "cudaDriverGetVersion", get_version);
  return get_version != nullptr && get_version(nullptr) == kInvalidValue;
}

}  // namespace gpuguard::hooks
