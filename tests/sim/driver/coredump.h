#pragma once

#include <string>

#include "tests/sim/model/kernel.h"

namespace gpuguard::sim {

struct DumpedFault {
  std::string kernel;
  uint64_t entry;
  uint64_t pc;
  uint32_t exception;  // A CUDBGException_t.
  const Launch& launch;
  bool warp_lives;
  uint32_t flags;  // CUCoredumpGenerationFlags.
};

// The tables of a real dump that say where a fault was. Its module has no line table.
void WriteDump(const std::string& path, const DumpedFault& fault);

}  // namespace gpuguard::sim
