#pragma once

#include <string>
#include <string_view>

// Shorter forms of a demangled function name, such as `void ns::fill<ns::Op>(float*, int)`.
namespace gpuguard {

// Gives back a name that is not mangled, or cannot be demangled, as it is.
std::string Demangle(const std::string& name);

// `ns::fill<ns::Op>`
std::string WithoutSignature(std::string_view demangled);
// `ns::fill`
std::string WithoutTemplates(std::string_view demangled);
// `fill`
std::string BareName(std::string_view demangled);
// `fill<Op>`, with no numbers or everyday types among the template's arguments.
std::string TellingName(std::string_view demangled);
// For one line of a verdict. A long name loses its namespaces and lambdas, then its numbers and
// everyday types, and then its end.
std::string ShortName(std::string_view demangled, size_t limit);

}  // namespace gpuguard
