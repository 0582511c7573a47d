// What the real cuGetProcAddress and hipGetProcAddress hand out, with and without the preload.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <iostream>
#include <map>

#include "base/text.h"
#include "tests/preload/abi/binaries.h"
#include "tests/preload/abi/paired_run.h"
#include "tests/preload/abi/rows.h"

namespace gpuguard::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using Strings = std::vector<std::string>;

// From a thunk, as the probe names it, to the symbol of its row.
std::map<std::string, std::string> ReadThunks() {
  std::map<std::string, std::string> symbols;
  for (const Row& row : Rows()) symbols[row.id] = row.symbol;
  constexpr std::string_view kMark = "::Entry<gpuguard::hooks::api_";
  std::map<std::string, std::string> thunks;
  for (const std::string& line : OutputOf({"nm", "-C", BuildPath("libgpuguard.so")})) {
    const size_t mark = line.find(kMark);
    if (mark == std::string::npos || !Contains(line, ">::Fetched<")) continue;
    const size_t id = mark + kMark.size();
    thunks[Cat("libgpuguard.so+", std::stoull(line, nullptr, 16))] =
        symbols.at(line.substr(id, line.find(',', id) - id));
  }
  return thunks;
}

std::set<std::string> SymbolsOf(Table table) {
  std::set<std::string> symbols;
  for (const Row& row : Rows()) {
    if (row.table == table) symbols.insert(row.symbol);
  }
  return symbols;
}

std::string LastWord(const std::string& line) { return line.substr(line.rfind(' ') + 1); }

// Each answer must be the same but for a hooked function, which must become its own row's thunk.
// Returns the rows that were handed out.
std::set<std::string> ExpectThunks(Table table, const Strings& requests, const PairedRun& run) {
  static const auto thunks = ReadThunks();
  const std::set<std::string> hooked = SymbolsOf(table);
  std::set<std::string> seen;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!requests[i].starts_with("fetch")) continue;
    const std::string real = LastWord(run.bare().at(i));
    std::string answer = run.guarded().at(i);
    if (const auto thunk = thunks.find(LastWord(answer)); thunk != thunks.end()) {
      answer.replace(answer.rfind(' ') + 1, std::string::npos, thunk->second);
      seen.insert(thunk->second);
    } else {
      EXPECT_FALSE(hooked.contains(real)) << requests[i] << " escaped";
    }
    EXPECT_EQ(answer, run.bare()[i]) << requests[i];
  }
  std::cout << requests.size() << " requests reached " << seen.size() << " rows\n";
  return seen;
}

std::set<std::string> HookedExports(Table table, const std::string& library) {
  const std::set<std::string> hooked = SymbolsOf(table);
  std::set<std::string> both;
  for (const Symbol& symbol : ExportsOf(library)) {
    if (hooked.contains(symbol.name)) both.insert(symbol.name);
  }
  return both;
}

// "NAME VERSION FLAGS" for each name that has a row, on both sides of every version at which the
// real driver changes its answer. The versions run on past the driver's own.
Strings FindThresholds() {
  std::set<std::string> names = {"cuNoSuchFunction", "cuMemAlloc_v2", "cuDeviceGetCount"};
  for (const std::string& symbol : SymbolsOf(Table::kDriver)) names.insert(Stem(symbol));
  Strings questions;
  Strings requests;
  for (const std::string& name : names) {
    for (int flags = 0; flags <= 2; ++flags) {
      for (int version = 1000; version < 15000; version += version % 1000 == 90 ? 910 : 10) {
        questions.push_back(Cat(name, " ", version, " ", flags));
        requests.push_back("fetch cuGetProcAddress_v2 " + questions.back());
      }
    }
  }
  const Strings answers = OutputOf(Probe(RealDriver(), requests).command(), WithRealDriver());
  Strings edges = {"cuLaunchKernel 12000 3", "cuLaunchKernel 99000 0", "cuLaunchKernel 0 0"};
  for (size_t i = 0; i < answers.size(); ++i) {
    const bool inside = i > 0 && i + 1 < answers.size() && answers[i - 1] == answers[i] &&
                        answers[i + 1] == answers[i];
    if (!inside) edges.push_back(questions[i]);
  }
  return edges;
}

class DriverLookUp : public testing::TestWithParam<std::string> {};

TEST_P(DriverLookUp, GivesTheThunkOfTheFunctionThatTheDriverGives) {
  static const Strings thresholds = FindThresholds();
  Strings requests = {"call cuCtxSynchronize"};
  for (const std::string& question : thresholds) {
    requests.push_back(Cat("fetch ", GetParam(), " ", question));
  }
  Environment environment = WithRealDriver();
  if (GetParam().starts_with("linked")) environment["LD_PRELOAD"] = RealDriver();
  const PairedRun run(Probe(RealDriver(), requests).command(), environment);

  EXPECT_THAT(ExpectThunks(Table::kDriver, requests, run),
              testing::ContainerEq(HookedExports(Table::kDriver, RealDriver())));
  EXPECT_THAT(run.bare(), testing::Contains(testing::EndsWith(" cuMemAlloc")))
      << "no 32-bit form was asked for";
  EXPECT_THAT(run.Notices(), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Real, DriverLookUp,
                         testing::Values("cuGetProcAddress", "cuGetProcAddress_v2", "itself",
                                         "itself_v2", "linked", "linked_v2"),
                         [](const auto& route) { return route.param; });

TEST(FutureDriver, UnknownFormsPassThroughAndAreNoted) {
  const Strings requests = {"fetch cuGetProcAddress_v2 cuLaunchKernel 99000 0",
                            "fetch cuGetProcAddress_v2 cuMemAlloc 99000 0",
                            "fetch cuGetProcAddress_v2 cuMemcpyByTeleport 99000 0",
                            "call cuCtxSynchronize"};
  const PairedRun run(
      Probe(BuildPath("tests/preload/abi/libfuture_driver.so"), requests).command());
  EXPECT_EQ(run.bare().at(0), "0 0 cuLaunchKernel_v9");
  EXPECT_EQ(run.guarded(), run.bare());
  EXPECT_THAT(run.Notices(),
              testing::ElementsAre(HasSubstr("cuLaunchKernel"), HasSubstr("cuMemAlloc"),
                                   HasSubstr("cuMemcpyByTeleport")));
}

TEST(RealHipLookUp, GivesTheThunkOfTheFunctionThatHipGives) {
  const std::string library = Download("vendors/hip6/lib/libamdhip64.so.6");
  std::set<std::string> names = SymbolsOf(Table::kHip);
  names.insert({"hipNoSuchFunction", "hipGetDeviceProperties"});
  Strings requests = {"call hipDeviceSynchronize"};
  for (const std::string& name : names) {
    for (const char* how : {" 500 0", " 603 0", " 603 1", " 603 2", " 9900 0"}) {
      requests.push_back(Cat("fetch hipGetProcAddress ", name, how));
    }
  }
  // HIP answers only if it has a device. Its RPATH would win over a search path, and it needs a
  // newer C++ runtime than the simulator would bring.
  const std::string first = Cat(Download("vendors/hip6/lib/libstdc++.so.6"), " ",
                                BuildPath("tests/sim/lib/libhsa-runtime64.so.1"));
  const PairedRun run(Probe(library, requests).command(), {{"LD_PRELOAD", first}});
  EXPECT_THAT(ExpectThunks(Table::kHip, requests, run),
              testing::ContainerEq(HookedExports(Table::kHip, library)));
  EXPECT_THAT(run.Notices(), IsEmpty());
}

}  // namespace
}  // namespace gpuguard::test
