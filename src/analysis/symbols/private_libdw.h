#pragma once

#include <elfutils/libdw.h>

namespace gpuguard::symbols {

// Nothing from libdwfl, which would ask a debuginfod server for missing files.
#define GPUGUARD_LIBDW_FUNCTIONS(X) \
  X(dwarf_attr)                     \
  X(dwarf_attr_integrate)           \
  X(dwarf_begin)                    \
  X(dwarf_child)                    \
  X(dwarf_diecu)                    \
  X(dwarf_end)                      \
  X(dwarf_filesrc)                  \
  X(dwarf_formref_die)              \
  X(dwarf_formstring)               \
  X(dwarf_formudata)                \
  X(dwarf_get_units)                \
  X(dwarf_getelf)                   \
  X(dwarf_getsrc_die)               \
  X(dwarf_getsrcfiles)              \
  X(dwarf_haspc)                    \
  X(dwarf_lineno)                   \
  X(dwarf_linesrc)                  \
  X(dwarf_ranges)                   \
  X(dwarf_setalt)                   \
  X(dwarf_siblingof)                \
  X(dwarf_tag)                      \
  X(elf_cntl)

struct Libdw {
#define GPUGUARD_DECLARE(name) decltype(&::name) name = nullptr;
  GPUGUARD_LIBDW_FUNCTIONS(GPUGUARD_DECLARE)
#undef GPUGUARD_DECLARE
};

// Loads libdw for good, out of the host's sight. Null if it is missing or too old.
const Libdw* LoadLibdw();

}  // namespace gpuguard::symbols
