#pragma once

#include <cstdarg>
#include <optional>
#include <string>
#include <string_view>

#include "log/writer.h"

// Gathers what NVIDIA's driver learns of a fault, until a call returns the error. The functions
// that note something neither allocate nor wait, and any thread may call them.
namespace gpuguard::preload {

struct WarpError {
  uint32_t status;  // As log::GpuReport::warp_error.
  uint64_t pc;
  uint64_t address;
};

struct KernelCode {
  std::string name;  // Mangled.
  uint32_t static_shared_bytes = 0;
  uint64_t entry = 0;
  uint64_t bytes = 0;
};

void NoteWarpError(const WarpError& error) noexcept;
void NoteFaultingPage(uint64_t page, log::Access access) noexcept;
bool KnowsFaultingPage() noexcept;
// A piece of what the driver prints on stderr. The first line that is an assert's is kept.
void NoteDriverOutput(const char* format, va_list arguments) noexcept;
void NoteStackLimit(int device, uint64_t bytes) noexcept;
void SetKernelFinder(std::optional<KernelCode> (*find)(uint64_t pc)) noexcept;

// Into a fault that has its reporter and its blind spots, and is not yet frozen.
void StoreGpuReport(log::Writer& writer);

}  // namespace gpuguard::preload
