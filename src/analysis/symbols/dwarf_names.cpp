#include "analysis/symbols/dwarf_names.h"

#include <dwarf.h>

#include <vector>

#include "analysis/symbols/symbolizer.h"
#include "base/text.h"

namespace gpuguard::symbols {
namespace {

// Damaged files can hold cycles of references.
constexpr int kMaxHops = 8;

const char* Text(const Libdw& dw, Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  return dw.dwarf_formstring(dw.dwarf_attr_integrate(&entry, name, &attribute));
}

Dwarf_Die Declaration(const Libdw& dw, Dwarf_Die entry) {
  for (int hop = 0; hop < kMaxHops; ++hop) {
    Dwarf_Attribute reference;
    Dwarf_Die target;
    if ((dw.dwarf_attr(&entry, DW_AT_abstract_origin, &reference) == nullptr &&
         dw.dwarf_attr(&entry, DW_AT_specification, &reference) == nullptr) ||
        dw.dwarf_formref_die(&reference, &target) == nullptr) {
      break;
    }
    entry = target;
  }
  return entry;
}

// Outermost first. Entries have no link to their parents, but are stored in the order of the tree.
std::vector<Dwarf_Die> Ancestors(const Libdw& dw, Dwarf_Die entry) {
  std::vector<Dwarf_Die> ancestors;
  Dwarf_Die scope;
  if (dw.dwarf_diecu(&entry, &scope, nullptr, nullptr) == nullptr) return {};
  while (dw.dwarf_child(&scope, &scope) == 0) {
    for (Dwarf_Die next; dw.dwarf_siblingof(&scope, &next) == 0 && next.addr <= entry.addr;) {
      scope = next;
    }
    if (scope.addr == entry.addr) return ancestors;
    ancestors.push_back(scope);
  }
  return {};
}

std::string ScopedName(const Libdw& dw, Dwarf_Die entry, int hops_left) {
  const char* name = Text(dw, entry, DW_AT_name);
  if (name == nullptr) return {};
  std::string prefix;
  for (Dwarf_Die scope : Ancestors(dw, Declaration(dw, entry))) {
    const char* scope_name = Text(dw, scope, DW_AT_name);
    switch (dw.dwarf_tag(&scope)) {
      case DW_TAG_namespace:
        prefix += Cat(scope_name != nullptr ? scope_name : "(anonymous namespace)", "::");
        break;
      case DW_TAG_class_type:
      case DW_TAG_structure_type:
      case DW_TAG_union_type:
        prefix += Cat(scope_name != nullptr ? scope_name : "{unnamed type}", "::");
        break;
      case DW_TAG_subprogram:
        // A definition may stand outside the scopes of its declaration.
        if (hops_left > 0) prefix = ScopedName(dw, scope, hops_left - 1) + "::";
        break;
      default:
        break;
    }
  }
  return prefix + name;
}

}  // namespace

std::string LinkageName(const Libdw& dw, Dwarf_Die entry) {
  const char* mangled = Text(dw, entry, DW_AT_linkage_name);
  if (mangled == nullptr) mangled = Text(dw, entry, DW_AT_MIPS_linkage_name);
  if (mangled == nullptr) return {};
  std::string name = Demangle(mangled);
  return name != mangled ? name : std::string();
}

std::string ScopedName(const Libdw& dw, Dwarf_Die entry) { return ScopedName(dw, entry, 3); }

}  // namespace gpuguard::symbols
