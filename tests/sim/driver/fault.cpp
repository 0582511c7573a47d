#include "tests/sim/driver/fault.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <map>
#include <mutex>

#include "tests/sim/driver/call.h"
#include "tests/sim/driver/coredump.h"
#include "tests/sim/model/breaks.h"
#include "tests/sim/model/kernel_driver.h"
#include "tests/sim/model/options.h"

namespace gpuguard::sim {
namespace {

void Print(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::vfprintf(stderr, format, arguments);
  va_end(arguments);
}

// As driver 580 prints a failed assert.
void PrintInPieces(const std::string& line) {
  for (size_t at = 0; at < line.size();) {
    const size_t end = std::min(line.find_first_of(":,", at + 1), line.size());
    Print("%s", line.substr(at, end - at).c_str());
    at = end;
  }
}

constexpr uint64_t kFaultingOffset = 0x90;
constexpr uint64_t kPageMask = ~uint64_t{4095};

// An import like any other, but one that is bound to the simulated kernel driver.
decltype(&KernelDriverIoctl) volatile imported_ioctl = ioctl;
[[gnu::constructor]] void BindIoctl() { imported_ioctl = KernelDriverIoctl; }

struct Pending {
  int code = 0;
  std::optional<ErrorState> state;
  std::string assertion;
  bool swallowed = false;
};

std::mutex pending_mutex;

std::map<const Engine*, Pending>& PendingFaults() {
  static auto& faults = *new std::map<const Engine*, Pending>;
  return faults;
}

bool VariableHolds(const char* name, const char* part) {
  const char* value = std::getenv(name);
  return value != nullptr && std::strstr(value, part) != nullptr;
}

std::atomic<bool> dump_armed_by_call = false;
std::atomic<bool> abort_skipped_by_call = false;

bool DumpIsArmed() {
  return dump_armed_by_call || VariableHolds("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1");
}

bool AbortIsSkipped() {
  return abort_skipped_by_call || VariableHolds("CUDA_COREDUMP_GENERATION_FLAGS", "skip_abort") ||
         VariableHolds("CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION", "0");
}

std::string& DumpPath() {
  static const char* const chosen = std::getenv("CUDA_COREDUMP_FILE");
  static auto& path = *new std::string;
  if (chosen != nullptr && path != chosen) path = chosen;
  return path;
}

// With the specifiers that NVIDIA documents.
std::string ExpandedDumpPath() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::string path = DumpPath();
  for (const auto& [mark, value] : {std::pair("%h", std::string(host.data())),
                                    {"%p", std::to_string(getpid())},
                                    {"%t", std::to_string(time(nullptr))}}) {
    if (const size_t at = path.find(mark); at != std::string::npos) path.replace(at, 2, value);
  }
  return path;
}

// As cudadebugger.h numbers them.
uint32_t ExceptionOf(int code) {
  if (code == CUDA_ERROR_ILLEGAL_ADDRESS) return 14;
  if (code == CUDA_ERROR_MISALIGNED_ADDRESS) return 6;
  return code == CUDA_ERROR_ASSERT ? 12 : 0;
}

int CodeOf(const Outcome& outcome) {
  if (outcome.requested && GetOptions().fault_code != 0) return GetOptions().fault_code;
  switch (outcome.fault) {
    case Fault::kNone:
      return CUDA_SUCCESS;
    case Fault::kIllegalAddress:
      return CUDA_ERROR_ILLEGAL_ADDRESS;
    case Fault::kMisalignedAddress:
      return CUDA_ERROR_MISALIGNED_ADDRESS;
    case Fault::kAssert:
      return CUDA_ERROR_ASSERT;
    case Fault::kTrap:
      return CUDA_ERROR_LAUNCH_FAILED;
  }
  return CUDA_ERROR_UNKNOWN;
}

// The registers' values are those that were seen.
ErrorState StateOf(const Outcome& outcome, int code, uint64_t pc) {
  const std::string& kind = GetOptions().fault_kind;
  if (code == CUDA_ERROR_MISALIGNED_ADDRESS) return {0x500000f, outcome.address, pc, {}};
  if (code != CUDA_ERROR_ILLEGAL_ADDRESS) return {};
  if (outcome.requested && kind == "shared") return {0xc00000e, 0x400400, pc, {}};
  if (outcome.requested && kind == "stack") return {0x300000e, 0xfff85c, pc, {}};
  ErrorState state;
  if (kind == "refused") state = {0xb000020, 0, pc, {}};
  if (DumpIsArmed()) state = {0x8000017, 0, pc, {}};
  if (!outcome.requested) state.page = outcome.address & kPageMask;
  state.access = outcome.was_read ? 0 : 1;
  return state;
}

void AskKernelDriver(const ErrorState& state) {
  constexpr uint32_t kSms = 132;
  constexpr uint32_t kSmsAtOnce = 100;
  const uint32_t object = RecordErrorState(state);
  for (uint32_t first = 0; first < kSms; first += kSmsAtOnce) {
    alignas(uint64_t) std::array<uint32_t, kSmErrorsBytes / sizeof(uint32_t)> words{};
    words[1] = std::min(kSmsAtOnce, kSms - first);
    words.back() = first;
    RmControl control{1, object, kReadSmErrors, 0, words.data(), kSmErrorsBytes, 0};
    imported_ioctl(-1, kRmControl, &control);
  }
}

void SetDumpAttribute(CUcoredumpSettings attribute, const void* value) {
  Require(value != nullptr);
  if (attribute == CU_COREDUMP_ENABLE_ON_EXCEPTION) {
    dump_armed_by_call = *static_cast<const bool*>(value);
  } else if (attribute == CU_COREDUMP_FILE) {
    DumpPath() = static_cast<const char*>(value);
  } else if (attribute == CU_COREDUMP_GENERATION_FLAGS) {
    abort_skipped_by_call = (*static_cast<const unsigned*>(value) & CU_COREDUMP_SKIP_ABORT) != 0;
  }
}

}  // namespace

int EndKernel(const Engine& engine, const Kernel& kernel, const Launch& launch,
              const Outcome& outcome, uint64_t entry) {
  const int code = CodeOf(outcome);
  if (code == CUDA_SUCCESS) return code;
  Pending fault{code, {}, outcome.message, DumpIsArmed()};
  if (code != CUDA_ERROR_ASSERT) {
    fault.state = StateOf(outcome, code, entry + kFaultingOffset);
  } else if (outcome.requested && !GetOptions().fault_assert.empty()) {
    fault.assertion = "planted.cu:7: " + GetOptions().fault_assert +
                      ": block: [0,0,0], thread: [0,0,0] Assertion `planted` failed.\n";
  }
  if (fault.swallowed && !DumpPath().empty() && !Broken(Break::kLostDumps)) {
    // A warp does not wait for its write, and has often ended by the time that it faults.
    const bool ended = code == CUDA_ERROR_ILLEGAL_ADDRESS && !outcome.was_read;
    const uint32_t flags = AbortIsSkipped() ? CU_COREDUMP_SKIP_ABORT : 0;
    WriteDump(ExpandedDumpPath(), {kernel.name(), entry, entry + kFaultingOffset, ExceptionOf(code),
                                   launch, !ended, flags});
  }
  if (fault.swallowed && !AbortIsSkipped()) {
    PrintInPieces(fault.assertion);
    std::abort();
  }
  if (fault.swallowed && code == CUDA_ERROR_ASSERT) fault.code = CUDA_ERROR_LAUNCH_FAILED;
  const std::lock_guard lock(pending_mutex);
  PendingFaults().try_emplace(&engine, fault);
  return fault.swallowed ? CUDA_SUCCESS : code;
}

void InquireIntoFault(const Engine& engine) {
  std::unique_lock lock(pending_mutex);
  const auto fault = PendingFaults().extract(&engine);
  lock.unlock();
  if (fault.empty()) return;
  const auto& [code, state, assertion, swallowed] = fault.mapped();
  if (state && !Broken(Break::kNoErrorStates)) AskKernelDriver(*state);
  PrintInPieces(assertion);
}

void RevealSwallowedFault(Engine& engine) {
  const std::lock_guard lock(pending_mutex);
  const auto fault = PendingFaults().find(&engine);
  if (fault != PendingFaults().end() && fault->second.swallowed) engine.error = fault->second.code;
}

extern "C" {

CUresult cuCoredumpSetAttribute(CUcoredumpSettings attribute, void* value, size_t*) {
  return Call(__func__, [&] { SetDumpAttribute(attribute, value); });
}

CUresult cuCoredumpSetAttributeGlobal(CUcoredumpSettings attribute, void* value, size_t*) {
  return Query(__func__, [&] { SetDumpAttribute(attribute, value); });
}

}  // extern "C"
}  // namespace gpuguard::sim
