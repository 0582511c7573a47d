#include "cli/selftest/gpu.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/status.h"
#include "cli/selftest/kernel_text.h"
#include "cli/selftest/outcome.h"
#include "cli/subprocess.h"

namespace gpuguard::selftest {
namespace {

constexpr size_t kWordsBytes = 256;
constexpr size_t kLargestCode = 64 << 20;
constexpr unsigned kEventWithoutTiming = 2;
constexpr unsigned kHipCoherent = 0x40000000;

}  // namespace

Api LoadApi(Vendor vendor) {
  std::string why_not;
  if (const auto library = Library::Open(PlacesOf(vendor), why_not)) return {vendor, *library};
  if (!why_not.empty()) GiveUp(why_not);
  Skip(vendor == Vendor::kHip ? "libamdhip64.so" : "libcuda.so.1", " is not installed");
}

Gpu::Gpu(const Job& job) : Api(LoadApi(job.vendor)) {
  init(0);
  if (hip()) {
    set_device(job.device);
  } else {
    int device = 0;
    get_device(&device, job.device);
    retain_context(&context_, device);
    set_context(context_);
  }
  // HIP goes on using the image.
  static const std::string code = hip() ? ReadStart(job.code, kLargestCode) : kPtx;
  load_module(&module_, code.c_str());
  for (const Kernel& kernel : {kStore, kCrash, kTrap, kHold}) {
    get_function(&functions_[kernel.name], module_, kernel.symbol);
  }
  stream_ = NewStream();
  words_ = Allocate(kWordsBytes);
}

void Gpu::Need(int cuda_version, int hip_version, std::string_view reason) const {
  int number = 0;
  version(&number);
  if (number < (hip() ? hip_version : cuda_version)) Skip(reason);
}

Address Gpu::NewStream(unsigned flags) const {
  Address handle = 0;
  create_stream(&handle, flags);
  return handle;
}

Address Gpu::NewEvent() const {
  Address event = 0;
  create_event(&event, kEventWithoutTiming);
  return event;
}

Address Gpu::Allocate(size_t bytes) const {
  Address block = 0;
  allocate(&block, bytes);
  return block;
}

// The flags for allocating have the numbers of those for pinning.
Gpu::Pinned Gpu::AllocatePinned(size_t bytes) const {
  Pinned pinned{};
  allocate_pinned(&pinned.host, bytes, kPinPortable | kPinMapped | (hip() ? kHipCoherent : 0));
  device_pointer(&pinned.device, pinned.host, 0);
  return pinned;
}

Gpu::Pinned Gpu::PinSharedPage() const {
  const size_t bytes = getpagesize();
  Pinned page{mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, cli::kSharedDescriptor, 0),
              0};
  if (page.host == MAP_FAILED) GiveUp("cannot map shared memory: ", ErrorText(errno));
  pin(page.host, bytes, kPinPortable | kPinMapped);
  device_pointer(&page.device, page.host, 0);
  // As in hooks/marker_calls.cpp.
  if (hip()) page.device = reinterpret_cast<Address>(page.host);
  return page;
}

void Gpu::Store(Address on, Address to, uint32_t value) const {
  launch.Require(TryLaunch(kStore, on, to, value));
}

int Gpu::TryCrash(Address to) const {
  return TryLaunch(kCrash, stream_, kSmall, to, kValue, kWide);
}

void Gpu::WarmUp() const {
  Store(stream_, word(), 1);
  launch.Require(TryLaunch(kHold, stream_, word(), uint32_t{1}));
  launch.Require(TryLaunch(kTrap, stream_, uint32_t{0}));
  launch.Require(TryCrash(word()));
  sync_stream(stream_);
}

uint32_t Gpu::Read(Address from) const {
  uint32_t value = 0;
  sync_stream(stream_);
  copy_to_host(&value, from, sizeof value);
  return value;
}

void Gpu::ExpectWord(Address from, uint32_t value) const {
  if (const uint32_t found = Read(from); found != value) {
    Fail("a kernel's result was ", found, ", not ", value);
  }
}

void Gpu::ShowThatItWorks() const {
  WarmUp();
  ExpectWord(word(), kValue + kSmall + (kWide >> 32));
}

int Gpu::Poll(const std::function<int()>& query) {
  for (const Deadline pace(UINT64_MAX);; pace.Pause()) {
    if (const int status = query(); status != kNotReady) return status;
  }
}

void Gpu::AllowFault(const char* function, int status) const {
  if (!IsSticky(vendor, status)) RequireSuccess(vendor, function, status);
}

void Gpu::ExpectFault(const char* function, int status) const {
  if (status == kSuccess) Fail(function, " succeeded behind a kernel that faults");
  AllowFault(function, status);
}

}  // namespace gpuguard::selftest
