#pragma once

#include "hooks/own_calls.h"
#include "preload/record/usage_api.h"

namespace gpuguard::hooks {

class UsageCalls final : public preload::UsageApi {
 public:
  explicit UsageCalls(const OwnCalls& own);

  uint64_t SizeOf(Address block) const override;
  int DeviceOf(Address block) const override;
  bool PrimaryContextIsGone(int device) const override;
  std::optional<preload::DeviceMemory> MemoryAfter(const Call& failed,
                                                   bool& wiped_error) const override;

 private:
  OwnCalls own_;
  int (*get_range_)(Address*, size_t*, Address) = nullptr;
  int (*get_attribute_)(void*, int, Address) = nullptr;
  int (*get_info_)(size_t*, size_t*) = nullptr;
  // CUDA only.
  int (*get_primary_state_)(int, unsigned*, int*) = nullptr;
  // HIP only.
  int (*peek_at_last_error_)() = nullptr;
};

}  // namespace gpuguard::hooks
