#pragma once

#include <functional>
#include <string>

// GPUGUARD_COREDUMP: the driver writes a dump at a fault and aborts, and no call returns an error.
namespace gpuguard::preload {

// For when the driver has started and has no context yet. If a dump is wanted, `arm` is given its
// path, and returns why the driver cannot write one, or an empty string.
void ArmDumpIfWanted(const std::function<std::string(const std::string& path)>& arm);

}  // namespace gpuguard::preload
