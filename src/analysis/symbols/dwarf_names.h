#pragma once

#include <string>

#include "analysis/symbols/private_libdw.h"

namespace gpuguard::symbols {

// The demangled linkage name of a function or of an inlined call; empty if it has none, which is
// how GCC leaves static functions and lambdas.
std::string LinkageName(const Libdw& dw, Dwarf_Die entry);

// Its plain name behind those of the namespaces, classes and functions around its declaration.
std::string ScopedName(const Libdw& dw, Dwarf_Die entry);

}  // namespace gpuguard::symbols
