#pragma once

#include <optional>
#include <string>

#include "analysis/diagnose/assertion.h"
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
  std::string kernel;   // Mangled: the one that holds the instruction, if that is known.
  uint64_t offset = 0;  // Of the instruction in it.
  // The instruction was turned away by the memory system, which stops innocent ones too.
  bool may_be_bystander = false;
  uint32_t static_shared_bytes = 0;
  uint32_t stack_limit = 0;  // 0 if unknown.
  std::optional<Assertion> assertion;

  // How far it points to the kernel with this mangled name.
  Likeness PointsTo(const std::string& name) const;
};

// Of the first fault. It leaves out what does not fit the error that the program got.
GpuEvidence ReadGpuEvidence(const log::Snapshot& log);

// Whether the driver was set to write a core dump, and may so have let a wait succeed behind the
// fault.
inline bool MayHaveSwallowedFault(const log::Snapshot& log) {
  return (log.header.fault.blind & log::kDumpArmed) != 0;
}

}  // namespace gpuguard::diagnose
