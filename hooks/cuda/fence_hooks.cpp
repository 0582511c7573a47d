// A thread can be cancelled in the driver's functions, so the frames that call them hold plain
// data.

#include "hooks/cuda/fence_hooks.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "hooks/cuda/fence_calls.h"
#include "preload/engine/process.h"

namespace gpuguard::hooks {
namespace {

using preload::FencedMemory;
using preload::FenceOutcome;
using preload::FenceRequest;
using FencedBlock = std::optional<FencedMemory::Block>;

constinit std::atomic<const FenceCalls*> fence_calls = nullptr;

template <class Work>
void WithFencedMemory(Work work) noexcept {
  preload::Engine* engine = preload::RunningEngine();
  if (engine == nullptr || fence_calls == nullptr) return;
  preload::Shielded([&] {
    engine->fence.memory().Use(*fence_calls);
    work(engine->fence.memory());
  });
}

// Null on a thread whose calls have all gone unrecorded.
FenceRequest* RequestOfThread() noexcept {
  const preload::ThreadLocals& locals = preload::Locals();
  const bool current = locals.state != nullptr && locals.owner == preload::RunningEngine();
  return current && preload::IsEnabled() ? &locals.state->fence : nullptr;
}

FencedBlock FencedBlockAround(Address address) noexcept {
  FencedBlock block;
  WithFencedMemory([&](FencedMemory& memory) { block = memory.Find(address); });
  return block;
}

FencedBlock FencedBlockAt(Address address, bool imported) noexcept {
  const FencedBlock block = FencedBlockAround(address);
  return block && block->address == address && block->imported == imported ? block : std::nullopt;
}

// Makes a new block the program's, if `allocate` gives it a token.
template <class Allocate>
bool HandOut(const FencedBlock& block, Address* out, Allocate allocate) {
  if (!block) return false;
  Address token = 0;
  const bool has_token = allocate(&token, 1) == kSuccess;
  WithFencedMemory([&](FencedMemory& memory) {
    has_token ? memory.SetToken(block->address, token) : memory.Release(block->address);
  });
  if (!has_token) return false;
  *out = block->address;
  if (FenceRequest* request = RequestOfThread()) {
    request->outcome = FenceOutcome::kFenced;
    request->slack = block->slack();
  }
  return true;
}

// Whatever keeps a block from being fenced, the driver then has the last word.
template <class Allocate>
int AllocateFenced(Address* out, size_t bytes, Allocate allocate) {
  FenceRequest* request = RequestOfThread();
  FencedBlock block;
  if (request != nullptr && request->bytes == bytes && out != nullptr &&
      std::exchange(request->wanted, false)) {
    WithFencedMemory([&](FencedMemory& memory) { block = memory.Map(*request); });
  }
  if (HandOut(block, out, allocate)) return kSuccess;
  const int status = allocate(out, bytes);
  if (status != kOutOfMemory) return status;
  bool made_room = false;
  WithFencedMemory([&](FencedMemory& memory) { made_room = memory.DropSpares(); });
  return made_room ? allocate(out, bytes) : status;
}

int FencedAllocate(int (*real)(Address*, size_t), Address* out, size_t bytes) {
  const FenceRequest* request = RequestOfThread();
  if (request == nullptr || !request->despite_captures) return AllocateFenced(out, bytes, real);
  return AllocateFenced(
      out, bytes, [](Address* to, size_t size) { return fence_calls.load()->Allocate(to, size); });
}

int FencedAllocateRows(int (*real)(Address*, size_t*, size_t, size_t, unsigned), Address* out,
                       size_t* pitch, size_t width, size_t rows, unsigned element) {
  constexpr size_t kPitchAlignment = 512;
  FenceRequest* request = RequestOfThread();
  if (request == nullptr || !request->wanted || request->bytes != width * rows ||
      pitch == nullptr || width > INT32_MAX || rows > INT32_MAX) {
    return real(out, pitch, width, rows, element);
  }
  const size_t padded = (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment;
  const size_t bytes = request->bytes = padded * rows;
  const int status = AllocateFenced(out, bytes, [=](Address* to, size_t size) {
    return size == bytes ? real(to, pitch, width, rows, element)
                         : real(to, pitch, size, 1, element);
  });
  if (request->outcome == FenceOutcome::kFenced) *pitch = padded;
  return status;
}

int FencedAllocateInStream(int (*real)(Address*, size_t, Address), Address* out, size_t bytes,
                           Address stream) {
  return AllocateFenced(out, bytes,
                        [=](Address* to, size_t size) { return real(to, size, stream); });
}

int ReleaseIfFreed(int status, Address block) noexcept {
  if (status == kSuccess) WithFencedMemory([=](FencedMemory& memory) { memory.Release(block); });
  return status;
}

int FencedFree(int (*real)(Address), Address address) {
  const FencedBlock block = FencedBlockAt(address, false);
  return block ? ReleaseIfFreed(real(block->token), address) : real(address);
}

template <Address DefaultStream>
int FencedFreeInStream(int (*real)(Address, Address), Address address, Address stream) {
  const FencedBlock block = FencedBlockAt(address, false);
  if (!block) return real(address, stream);
  const int status = real(block->token, stream);
  const FenceRequest* request = RequestOfThread();
  if (status != kSuccess || (request != nullptr && request->stream_is_idle)) {
    return ReleaseIfFreed(status, address);
  }
  WithFencedMemory([&](FencedMemory& memory) {
    memory.ReleaseAfter(address, stream != 0 ? stream : DefaultStream);
  });
  return status;
}

// The driver has no IPC handle for a mapping, so this takes its place.
struct FenceIpcHandle {
  static constexpr std::array<char, 8> kMagic = {'g', 'p', 'u', 'f', 'e', 'n', 'c', 'e'};

  std::array<char, 8> magic = kMagic;
  FencedMemory::Ticket ticket;
  int64_t process = 0;
};
static_assert(sizeof(FenceIpcHandle) <= sizeof(IpcHandle));

void TellOfSharing(bool shared) {
  preload::RunningEngine()->session.Notice(
      shared ? "a fenced block was shared through IPC; only a process with GPUGUARD_CHECK=fence "
               "can open it, unless GPUGUARD_FENCE=skip:GLOB leaves out the site that made it"
             : "a fenced block cannot be shared through IPC here; GPUGUARD_FENCE=skip:GLOB leaves "
               "out the site that made it",
      shared ? Verbosity::kInfo : Verbosity::kWarn);
}

int FencedShare(int (*real)(IpcHandle*, Address), IpcHandle* out, Address address) {
  const FencedBlock block = FencedBlockAround(address);
  if (!block || block->imported || out == nullptr) return real(out, address);
  std::optional<FencedMemory::Ticket> ticket;
  WithFencedMemory([&](FencedMemory& memory) {
    ticket = memory.Export(*block);
    TellOfSharing(ticket.has_value());
  });
  if (!ticket) return real(out, address);
  const FenceIpcHandle ours{.ticket = *ticket, .process = getpid()};
  *out = {};
  std::memcpy(out, &ours, sizeof ours);
  return kSuccess;
}

int FencedOpen(int (*real)(Address*, IpcHandle, unsigned), Address* out, IpcHandle handle,
               unsigned flags) {
  FenceIpcHandle ours;
  std::memcpy(static_cast<void*>(&ours), &handle, sizeof ours);
  if (ours.magic != FenceIpcHandle::kMagic || out == nullptr) return real(out, handle, flags);
  if (ours.process == getpid()) return kErrorInvalidContext;
  FencedBlock block;
  WithFencedMemory([&](FencedMemory& memory) { block = memory.Import(ours.ticket); });
  const auto allocate = [](Address* to, size_t size) {
    return fence_calls.load()->Allocate(to, size);
  };
  return HandOut(block, out, allocate) ? kSuccess : kErrorMapFailed;
}

int FencedClose(int (*real)(Address), Address address) {
  const FencedBlock block = FencedBlockAt(address, true);
  return block ? ReleaseIfFreed(fence_calls.load()->Free(block->token), address) : real(address);
}

int FencedRange(int (*real)(Address*, size_t*, Address), Address* start, size_t* bytes,
                Address address) {
  const int status = real(start, bytes, address);
  const FencedBlock block = status == kSuccess ? FencedBlockAround(address) : std::nullopt;
  if (block && start != nullptr) *start = block->address;
  if (block && bytes != nullptr) *bytes = block->bytes;
  return status;
}

// A mapping has no context and no pool.
bool IsAskedOfToken(int attribute) {
  return attribute == kPointerContext || attribute == kPointerPool ||
         attribute == kPointerCanBeShared;
}

void CorrectRange(void* value, int attribute, const FencedMemory::Block& block) {
  if (attribute == kPointerRangeStart) std::memcpy(value, &block.address, sizeof block.address);
  if (attribute == kPointerRangeSize) std::memcpy(value, &block.bytes, sizeof block.bytes);
}

int FencedAttribute(int (*real)(void*, int, Address), void* value, int attribute, Address address) {
  const FencedBlock block = FencedBlockAround(address);
  const int status =
      real(value, attribute, block && IsAskedOfToken(attribute) ? block->token : address);
  if (block && status == kSuccess) CorrectRange(value, attribute, *block);
  return status;
}

int FencedAttributes(int (*real)(unsigned, int*, void**, Address), unsigned count, int* attributes,
                     void** values, Address address) {
  const int status = real(count, attributes, values, address);
  const FencedBlock block = status == kSuccess ? FencedBlockAround(address) : std::nullopt;
  for (unsigned i = 0; block && i < count; ++i) {
    if (IsAskedOfToken(attributes[i])) real(1, &attributes[i], &values[i], block->token);
    CorrectRange(values[i], attributes[i], *block);
  }
  return status;
}

// Gives `Function` the type of the driver's own. `Variant` tells rows with one stand-in apart.
template <auto Function, int Variant = 0>
struct FenceThunk;

template <class... Args, int (*Function)(int (*)(Args...), Args...), int Variant>
struct FenceThunk<Function, Variant> {
  static int Call(Args... args) { return Function(real, args...); }
  static void* Around(void* drivers) {
    real = reinterpret_cast<int (*)(Args...)>(drivers);
    return reinterpret_cast<void*>(&Call);
  }

  static inline constinit std::atomic<int (*)(Args...)> real = nullptr;
};

constexpr std::pair<std::string_view, void* (*)(void*)> kFenceThunks[] = {
    {"cuMemAlloc_v2", FenceThunk<FencedAllocate>::Around},
    {"cuMemAllocPitch_v2", FenceThunk<FencedAllocateRows>::Around},
    {"cuMemAllocAsync", FenceThunk<FencedAllocateInStream>::Around},
    {"cuMemAllocAsync_ptsz", FenceThunk<FencedAllocateInStream, 1>::Around},
    {"cuMemFree_v2", FenceThunk<FencedFree>::Around},
    {"cuMemFreeAsync", FenceThunk<FencedFreeInStream<kLegacyStream>>::Around},
    {"cuMemFreeAsync_ptsz", FenceThunk<FencedFreeInStream<kPerThreadStream>>::Around},
    {"cuIpcGetMemHandle", FenceThunk<FencedShare>::Around},
    {"cuIpcOpenMemHandle", FenceThunk<FencedOpen>::Around},
    {"cuIpcOpenMemHandle_v2", FenceThunk<FencedOpen, 1>::Around},
    {"cuIpcCloseMemHandle", FenceThunk<FencedClose>::Around},
    {"cuMemGetAddressRange_v2", FenceThunk<FencedRange>::Around},
    {"cuPointerGetAttribute", FenceThunk<FencedAttribute>::Around},
    {"cuPointerGetAttributes", FenceThunk<FencedAttributes>::Around},
};

void BindFenceCalls(void* real) {
  // `real` may be another preload's.
  void* anchor = LookupIn("libcuda.so.1", "cuCtxGetCurrent");
  const auto* calls = new FenceCalls(OwnCalls(Vendor::kCuda, anchor != nullptr ? anchor : real));
  if (const FenceCalls* none = nullptr; !fence_calls.compare_exchange_strong(none, calls)) {
    delete calls;
  }
}

}  // namespace

void* FenceStandIn(const Api& api, void* real) noexcept {
  if (api.layer != Layer::kDriver || IsWork(api.op)) return real;
  for (const auto& [name, around] : kFenceThunks) {
    if (name != api.name) continue;
    if (fence_calls == nullptr) preload::Shielded([real] { BindFenceCalls(real); });
    return fence_calls != nullptr ? around(real) : real;
  }
  return real;
}

}  // namespace gpuguard::hooks
