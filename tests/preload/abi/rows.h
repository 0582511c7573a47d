#pragma once

#include <set>
#include <string>
#include <vector>

#include "log/format.h"

namespace gpuguard::test {

enum class Table { kDriver, kRuntime, kHip };

struct Row {
  Table table;
  std::string id;
  std::string symbol;
  std::vector<std::string> versions;  // "" for none.
  Op op;
  std::string description;
};

// Every row of the hook tables, with the twins spelt out.
const std::vector<Row>& Rows();

// "name@version", or the name alone.
std::string Versioned(const std::string& symbol, const std::string& version);
// The Versioned names of all rows.
const std::set<std::string>& HookedSymbols();
// The name by which a function is looked up: cuMemcpyHtoD for cuMemcpyHtoD_v2_ptds.
std::string Stem(std::string symbol);

}  // namespace gpuguard::test
