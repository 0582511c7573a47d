#pragma once

#include <string_view>

#include "analysis/symbols/symbolizer.h"

// Whose code a frame is, judged by names alone.
namespace gpuguard::symbols {

// In order of interest.
enum class Owner { kUser, kPackage, kFramework };

Owner OwnerOfPython(std::string_view file);
bool IsInterpreter(std::string_view module);
// The C and C++ runtimes, the vendors' libraries and the frameworks.
bool IsFrameworkModule(std::string_view module);
// A vendor's entry point that was linked or inlined into the program, or a compiler's launch stub.
bool IsVendorEntry(const SourceFrame& frame);
// Start-up code, and the standard library's and the toolkit's templates.
bool IsPlumbing(const SourceFrame& frame);

}  // namespace gpuguard::symbols
