#include "preload/record/copy_waits.h"

#include "preload/record/check_api.h"

namespace gpuguard::preload {
namespace {

// Managed memory counts as the GPU's.
enum class Side { kUnknown, kHost, kGpu };

Side SideOf(Session& session, const Call& call, Address address) {
  const CheckApi* vendor = call.gpu->Checks(call);
  const auto located = vendor != nullptr ? vendor->Locate(address) : std::nullopt;
  if (!located) return Side::kUnknown;
  if (!located->known) return Side::kHost;
  const std::lock_guard lock(session.ledger_mutex);
  return session.ledger.IsPinned(located->range.address) ? Side::kHost : Side::kGpu;
}

}  // namespace

// A copy to the host has finished when it returns. One from the host has waited for its stream, but
// may itself still be on its way; and NVIDIA lists those of up to 64 KiB as asynchronous. A side
// that the call says is the GPU's can be an array or a symbol, and is not looked up.
Waited WhatCopyWaitedFor(Session& session, const Call& call) {
  constexpr uint64_t kMostAsynchronous = 65536;
  const bool large = call.bytes > kMostAsynchronous;
  const Side to = call.to_gpu ? Side::kGpu : SideOf(session, call, call.address);
  if (to != Side::kHost && !large) return Waited::kForNothing;
  const Side from = call.from_gpu ? Side::kGpu : SideOf(session, call, call.source);
  if (to == Side::kHost && from == Side::kGpu) return Waited::kForItself;
  return to == Side::kGpu && from == Side::kHost ? Waited::kForEarlierWork : Waited::kForNothing;
}

}  // namespace gpuguard::preload
