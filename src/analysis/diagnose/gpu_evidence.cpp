#include "analysis/diagnose/gpu_evidence.h"

#include <algorithm>

namespace gpuguard::diagnose {
namespace {

using enum Exception;

constexpr int kAssertStatus = 710;
// What an assert's error turns into when the driver writes a dump and goes on.
constexpr int kLaunchFailure = 719;
constexpr uint32_t kRefusedByMmu = 0x20;

struct WarpErrorCode {
  uint32_t code;  // The low half of the status register, as NVIDIA's nvgpu driver numbers it.
  Exception exception;
  int status;
};

constexpr WarpErrorCode kWarpErrorCodes[] = {{0x09, kIllegalInstruction, 715},
                                             {0x0b, kIllegalInstruction, 715},
                                             {0x0e, kOutOfRange, 700},
                                             {0x0f, kMisalignedAddress, 716},
                                             {0x10, kInvalidAddressSpace, 717},
                                             {0x17, kIllegalAddress, 700},
                                             {kRefusedByMmu, kIllegalAddress, 700}};

struct DumpCode {
  uint32_t code;  // A CUDBGException_t.
  Exception exception;
  int status;
};

constexpr DumpCode kDumpCodes[] = {{1, kIllegalAddress, 700},      {2, kStackOverflow, 700},
                                   {3, kStackOverflow, 714},       {4, kIllegalInstruction, 715},
                                   {5, kOutOfRange, 700},          {6, kMisalignedAddress, 716},
                                   {7, kInvalidAddressSpace, 717}, {8, kUnknown, 718},
                                   {9, kStackOverflow, 714},       {10, kIllegalAddress, 700},
                                   {11, kMisalignedAddress, 716},  {12, kAssert, kAssertStatus},
                                   {14, kIllegalAddress, 700},     {30, kIllegalAddress, 700},
                                   {35, kStackOverflow, 714}};

DumpCode CodeOf(const log::Dump& dump) {
  const auto* known = std::ranges::find(kDumpCodes, dump.exception, &DumpCode::code);
  return known != std::end(kDumpCodes) ? *known : DumpCode{0, kUnknown, kLaunchFailure};
}

// Bits 24 to 27 of the register give the kind of access. A stack grows down from just below 16 MiB.
Exception WhichMemory(const log::GpuReport& report) {
  constexpr uint32_t kLocalAccess = 0x3;
  constexpr uint32_t kSharedAccess = 0xc;
  constexpr uint64_t kStackTop = uint64_t{1} << 24;
  constexpr uint64_t kDeepestStack = uint64_t{1} << 20;
  const uint32_t kind = report.warp_error >> 24 & 0xf;
  if (kind == kSharedAccess) return kSharedOutOfRange;
  const bool near_stack = kStackTop - report.warp_address <= kDeepestStack;
  return kind == kLocalAccess && near_stack ? kStackOverflow : kOutOfRange;
}

GpuEvidence EvidenceInLog(const log::Snapshot& log) {
  const log::Fault& fault = log.header.fault;
  const log::GpuReport& report = log.header.gpu_report;
  const int status = fault.reporter.status;
  GpuEvidence evidence;
  if (fault.reporter.vendor != Vendor::kCuda) return evidence;
  evidence.stack_limit = report.stack_limit;
  if (status == kAssertStatus || (status == kLaunchFailure && MayHaveSwallowedFault(log))) {
    evidence.assertion = ParseAssertion(log.heap.Bytes(report.assertion));
  }
  if (const auto& failed = evidence.assertion) {
    evidence.exception = kAssert;
    evidence.site = {{failed->function, failed->file, failed->line}};
    evidence.block = failed->block;
    evidence.threads.push_back(failed->thread);
  }
  if ((fault.alarm.flags & log::kHasAddress) != 0) {
    evidence.exception = kIllegalAddress;
    if (report.access <= log::Access::kAtomic) evidence.access = report.access;
  }
  const uint32_t code = report.warp_error & 0xffff;
  const auto* known = std::ranges::find(kWarpErrorCodes, code, &WarpErrorCode::code);
  if (known == std::end(kWarpErrorCodes) || known->status != status) return evidence;
  evidence.exception = known->exception == kOutOfRange ? WhichMemory(report) : known->exception;
  evidence.kernel = log.heap.Bytes(report.kernel);
  evidence.may_be_bystander = code == kRefusedByMmu;
  if (evidence.kernel.empty() || evidence.may_be_bystander) return evidence;
  evidence.offset = report.kernel_offset;
  evidence.static_shared_bytes = report.static_shared_bytes;
  return evidence;
}

void AddDump(const log::Dump& dump, GpuEvidence& evidence) {
  evidence.dump = dump.path;
  // If the abort is skipped, a later fault can write the dump again.
  const bool has_culprit = !evidence.kernel.empty() && !evidence.may_be_bystander;
  if (has_culprit && !dump.aborts && evidence.kernel != dump.kernel) return;
  // The kernel driver's reply tells shared memory from the stack, and the dump does not.
  const Exception exception = CodeOf(dump).exception;
  const bool knows_better =
      evidence.exception == kSharedOutOfRange || evidence.exception == kStackOverflow;
  if (exception != kUnknown && !(exception == kOutOfRange && knows_better))
    evidence.exception = exception;
  if (dump.kernel.empty() && dump.site.empty()) return;
  if (evidence.kernel != dump.kernel) evidence.static_shared_bytes.reset();
  evidence.kernel = dump.kernel;
  evidence.offset = dump.offset;
  evidence.may_be_bystander = false;
  if (evidence.assertion) return;
  evidence.site = dump.site;
  evidence.block = dump.block;
  evidence.threads = dump.lanes;
}

}  // namespace

Likeness GpuEvidence::PointsTo(const std::string& name) const {
  if (kernel.empty()) return assertion ? Compare(assertion->function, name) : Likeness::kNone;
  if (name != kernel) return Likeness::kNone;
  return may_be_bystander ? Likeness::kName : Likeness::kSignature;
}

GpuEvidence ReadGpuEvidence(const log::Snapshot& log) {
  GpuEvidence evidence = EvidenceInLog(log);
  if (log.dump) AddDump(*log.dump, evidence);
  return evidence;
}

GpuEvidence EvidenceIn(const log::Dump& dump) {
  GpuEvidence evidence;
  AddDump(dump, evidence);
  return evidence;
}

int StatusOf(const log::Dump& dump) { return CodeOf(dump).status; }

// A launch that the dump shows running cannot have seemed finished before the abort.
bool MayHaveSwallowedFault(const log::Snapshot& log) {
  if (log.dump) return !log.dump->aborts || !log.dump->shape;
  return (log.header.fault.blind & log::kDumpArmed) != 0;
}

}  // namespace gpuguard::diagnose
