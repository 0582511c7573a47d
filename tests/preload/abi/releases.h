#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/preload/abi/declarations.h"
#include "tests/preload/abi/rows.h"

namespace gpuguard::test {

// One API as one release of a vendor's has it.
struct Release {
  std::string name;
  Table table;
  Declarations headers;
  // The version of each name. Empty where the library cannot be had.
  std::map<std::string, std::string> exports;

  // Whether the release has this row's function, as far as its files can tell.
  bool Has(const Row& row, const std::string& version) const;
};

const std::vector<Release>& Releases();
const Release& ReleaseNamed(const std::string& name);

// The vendors' constants that are macros are found under this prefix.
inline constexpr char kMacro[] = "macro_";

// Declares, under its id, a function for each of the rows in `table`.
Declarations ParseRows(const std::string& table);
// All of our rows, with the structs and constants that they use.
const Declarations& StandIns();

}  // namespace gpuguard::test
