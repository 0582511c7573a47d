#pragma once

#include <array>
#include <atomic>

#include "hooks/own_calls.h"
#include "preload/record/check_api.h"

namespace gpuguard::hooks {

class CheckCalls final : public preload::CheckApi {
 public:
  explicit CheckCalls(OwnCalls call);

  std::optional<Located> Locate(Address address) const override;
  std::optional<bool> ReadsHostMemory(int device) const override;
  bool FillNow(std::span<const Fill> fills) const override;
  bool Read(Address context, std::span<const Range> ranges, char* out) const override;
  bool FillInOrder(Address stream, std::span<const Fill> fills) const override;
  void ForgetStream(int device) const override;

 private:
  bool MayFail() const;
  Address NewStream() const;
  Address KeptStream() const;
  template <class Submit>
  bool OnOwnStream(Submit submit) const;

  OwnCalls call_;
  int (*create_stream_)(Address*, unsigned, int) = nullptr;
  int (*wait_for_stream_)(Address) = nullptr;
  int (*set_)(Address, uint8_t, size_t, Address) = nullptr;
  int (*copy_to_host_)(void*, Address, size_t, Address) = nullptr;
  int (*device_attribute_)(int*, int, int) = nullptr;
  // CUDA only.
  int (*destroy_stream_)(Address) = nullptr;
  int (*pointer_attributes_)(unsigned, int*, void**, Address) = nullptr;
  int (*push_context_)(Address) = nullptr;
  int (*pop_context_)(Address*) = nullptr;
  // HIP only.
  mutable std::array<std::atomic<Address>, 64> kept_{};  // A stream for each device.
  int (*address_range_)(Address*, size_t*, Address) = nullptr;
  int (*peek_at_last_error_)() = nullptr;
  int (*get_device_)(int*) = nullptr;
  int (*set_device_)(int) = nullptr;
};

// Gpu::ProvokeInvalidValue, for both vendors.
bool FailWithInvalidValue(const Call& call);

}  // namespace gpuguard::hooks
