#include "hooks/usage_calls.h"

namespace gpuguard::hooks {

UsageCalls::UsageCalls(const OwnCalls& own) : own_(own) {
  own.Bind(own.hip() ? "MemGetAddressRange" : "MemGetAddressRange_v2", get_range_);
  own.Bind("PointerGetAttribute", get_attribute_);
  own.Bind(own.hip() ? "MemGetInfo" : "MemGetInfo_v2", get_info_);
  if (!own.hip()) own.Bind("DevicePrimaryCtxGetState", get_primary_state_);
  if (own.hip()) own.Bind("PeekAtLastError", peek_at_last_error_);
}

uint64_t UsageCalls::SizeOf(Address block) const {
  Address base = 0;
  size_t bytes = 0;
  const bool known = own_(get_range_, &base, &bytes, block) == kSuccess && block - base < bytes;
  return known ? bytes - (block - base) : 0;
}

int UsageCalls::DeviceOf(Address block) const {
  int device = -1;
  return own_(get_attribute_, &device, kPointerDevice, block) == kSuccess ? device : -1;
}

bool UsageCalls::PrimaryContextIsGone(int device) const {
  unsigned flags = 0;
  int active = 1;
  return own_(get_primary_state_, device, &flags, &active) == kSuccess && active == 0;
}

// Before ROCm 7 asking wipes the last error, and only another failure can put one back. Asking may
// also spoil a capture, so it follows only a plain allocation, which has shown that none is open.
std::optional<preload::DeviceMemory> UsageCalls::MemoryAfter(const Call& failed,
                                                             bool& wiped_error) const {
  if (own_.hip() && peek_at_last_error_ == nullptr) return std::nullopt;
  const int pending = own_.hip() ? peek_at_last_error_() : kSuccess;
  if (pending != kSuccess && failed.memory != log::Memory::kDevice) return std::nullopt;
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  const int status = own_(get_info_, &free_bytes, &total_bytes);
  wiped_error = pending != kSuccess && peek_at_last_error_() != pending;
  if (status != kSuccess || free_bytes > total_bytes) return std::nullopt;
  return preload::DeviceMemory{free_bytes, total_bytes};
}

}  // namespace gpuguard::hooks
