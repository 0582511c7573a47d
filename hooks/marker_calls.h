#pragma once

#include "hooks/own_calls.h"
#include "preload/record/marker_api.h"

namespace gpuguard::hooks {

class MarkerCalls final : public preload::MarkerApi {
 public:
  explicit MarkerCalls(OwnCalls call);

  Pinned Pin(std::span<char> memory) const override;
  int Write(Address stream, Address to, uint32_t value) const override;

 private:
  OwnCalls call_;
  int (*is_capturing_)(Address, int*) = nullptr;
  int (*register_)(void*, size_t, unsigned) = nullptr;
  int (*device_pointer_)(Address*, void*, unsigned) = nullptr;
  int (*write_)(Address, Address, uint32_t, unsigned) = nullptr;
};

}  // namespace gpuguard::hooks
