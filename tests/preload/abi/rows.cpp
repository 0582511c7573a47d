#include "tests/preload/abi/rows.h"

#include <string_view>

#include "hooks/table.h"

namespace gpuguard::test {
namespace {

struct Literal {
  Table table;
  const char* id;
  const char* symbol;
  const char* versions[4];
  Op op;
  const char* description;
};

#define VERSION_NAME(index, version, ...) version,
#define HOOK(id, symbol, versions, per_thread, op, parameters, ...) \
  {Table::TABLE, #id, #symbol, {versions(VERSION_NAME, )}, Op::op, #__VA_ARGS__},

constexpr Literal kLiterals[] = {
#define TABLE kDriver
#include "hooks/cuda/driver.inc"
#undef TABLE
#define TABLE kRuntime
#include "hooks/cuda/runtime.inc"
#undef TABLE
#define TABLE kHip
#include "hooks/hip/runtime.inc"
};

}  // namespace

const std::vector<Row>& Rows() {
  static const auto rows = [] {
    std::vector<Row> all;
    for (const Literal& row : kLiterals) {
      all.push_back({row.table, row.id, row.symbol, {}, row.op, row.description});
      for (const char* version : row.versions) {
        if (version != nullptr) all.back().versions.emplace_back(version);
      }
    }
    return all;
  }();
  return rows;
}

std::string Versioned(const std::string& symbol, const std::string& version) {
  return version.empty() ? symbol : symbol + "@" + version;
}

const std::set<std::string>& HookedSymbols() {
  static const auto symbols = [] {
    std::set<std::string> all;
    for (const Row& row : Rows()) {
      for (const std::string& version : row.versions) all.insert(Versioned(row.symbol, version));
    }
    return all;
  }();
  return symbols;
}

std::string Stem(std::string symbol) {
  for (const std::string_view suffix : {"_ptsz", "_ptds", "_spt"}) {
    if (symbol.ends_with(suffix)) symbol.resize(symbol.size() - suffix.size());
  }
  if (symbol.size() > 3 && symbol.rfind("_v") == symbol.size() - 3)
    symbol.resize(symbol.size() - 3);
  return symbol;
}

}  // namespace gpuguard::test
