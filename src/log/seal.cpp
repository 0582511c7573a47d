#include "log/seal.h"

#include "log/hint.h"

namespace gpuguard::log {

Seal SealOfFault(const Snapshot& log) {
  const Fault& fault = log.header.fault;
  const auto evidence = log.Used<Unfinished>(kEvidence);
  Checksum sum;
  sum.Add(fault.blind).Add(fault.lost).Add(fault.reporter).Add(fault.alarm);
  if (log.header.gpu_report != GpuReport()) sum.Add(log.header.gpu_report);
  return SealOf(evidence.size(), sum.AddAll(evidence).AddAll(log.Used<Hint>(kHints)));
}

Seal SealOfChecks(std::span<const Violation> violations) {
  Checksum sum;
  for (const Violation& violation : violations) {
    sum.AddAll(std::as_bytes(std::span(&violation, 1)).subspan(offsetof(Violation, call)));
  }
  return SealOf(violations.size(), sum);
}

}  // namespace gpuguard::log
