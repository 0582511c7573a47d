#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnose/assertion.h"
#include "log/dump.h"
#include "log/reader.h"

// What the GPU itself said of a fault.
namespace gpuguard::diagnose {

enum class Exception {
  kUnknown,
  kIllegalAddress,  // In global memory.
  kMisalignedAddress,
  kSharedOutOfRange,
  kStackOverflow,  // Or an index below the start of a local array.
  kOutOfRange,     // In shared or local memory.
  kInvalidAddressSpace,
  kIllegalInstruction,
  kAssert,
};

struct GpuEvidence {
  Exception exception = Exception::kUnknown;
  log::Access access = log::Access::kUnknown;
  std::string kernel;              // Mangled: the one that ran the instruction, if that is known.
  std::optional<uint64_t> offset;  // Of the instruction in it.
  // The instruction was turned away by the memory system, which stops innocent ones too.
  bool may_be_bystander = false;
  std::optional<uint32_t> static_shared_bytes;
  uint32_t stack_limit = 0;  // 0 if unknown.
  std::optional<Assertion> assertion;
  std::vector<log::KernelFrame> site;
  std::optional<log::Index> block;
  std::vector<log::Index> threads;  // It was one of these, at least.
  std::string dump;                 // The file, if one was read.

  // How far it points to the kernel with this mangled name.
  Likeness PointsTo(const std::string& name) const;
};

// Of the first fault. It leaves out what does not fit the error that the program got.
GpuEvidence ReadGpuEvidence(const log::Snapshot& log);
GpuEvidence EvidenceIn(const log::Dump& dump);
// The error that a call would have returned.
int StatusOf(const log::Dump& dump);

// Whether the driver was set to write a core dump, and may so have let a wait succeed behind the
// fault.
bool MayHaveSwallowedFault(const log::Snapshot& log);

}  // namespace gpuguard::diagnose
