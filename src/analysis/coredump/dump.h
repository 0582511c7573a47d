#pragma once

#include <memory>
#include <optional>
#include <string>

#include "analysis/coredump/elf_image.h"
#include "log/dump.h"

// Reads NVIDIA's core dumps, whose format is in cuda-gdb's cudacoredump.h.
namespace gpuguard::coredump {

// These take any bytes at all, in bounded time and memory. Nothing if they are no such dump.
std::optional<log::Dump> ReadDump(Source source);
std::optional<log::Dump> ReadDumpFile(const std::string& path);
// One that GPUGUARD_COREDUMP has armed; null if there is none.
std::shared_ptr<const log::Dump> ArmedDumpAt(const std::string& path);

}  // namespace gpuguard::coredump
