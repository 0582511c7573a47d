#include <gtest/gtest.h>

#include <map>
#include <sstream>
#include <string>

#include "tests/support/process.h"

namespace gpuguard::test {
namespace {

struct Expectation {
  const char* scenario;
  const char* said;
  const char* really;  // Null where a throw is ruled out whether or not it would be caught.
};

constexpr Expectation kExpectations[] = {
    {"bad_alloc", "specific", "caught"},
    {"same_frame", "specific", "caught"},
    {"out_of_memory", "specific", "caught"},
    {"exception", "generic", "caught"},
    {"catch_all", "generic", "caught"},
    {"generic_comes_first", "generic", "caught"},
    {"nothing", "no-handler", "terminate"},
    {"unrelated_handler", "no-handler", "terminate"},
    {"cleanups", "specific", "caught"},
    {"other_handler", "specific", "caught"},
    {"many_handlers", "specific", "caught"},
    {"noexcept", "noexcept", "terminate"},
    {"noexcept_cleanup", "noexcept", "terminate"},
    {"noexcept_other_handler", "noexcept", "terminate"},
    {"noexcept_many_handlers", "noexcept", "terminate"},
    {"noexcept_inlined", "noexcept", "terminate"},
    {"catch_all_inside_noexcept", "generic", "caught"},
    {"destructor", "noexcept", "terminate"},
    {"empty_specification", "noexcept", "terminate"},
    {"forbidding_specification", "noexcept", "terminate"},
    {"allowing_specification", "specific", "caught"},
    {"during_unwinding", "in-flight", nullptr},
    {"inside_handler", "specific", "caught"},
    {"rethrow_caught", "generic", "caught"},
    {"rethrow_uncaught", "no-handler", "terminate"},
    {"rethrows_another_type", "generic", "caught"},
    {"handler_terminates", "noexcept", "terminate"},
    {"container_uncaught", "no-handler", "terminate"},
    {"thread", "no-handler", "terminate"},
    {"signal", "no-handler", nullptr},
    {"pthread_once", "specific", "caught"},
    {"c_frame", "specific", "caught"},
    {"c_cleanup", "specific", "caught"},
    {"no_tables", "no-handler", "terminate"},
    {"other_language", "interpreter", "terminate"},
    {"private_runtime_between", "no-cxx-runtime", nullptr},
    {"object", "specific", "caught"},
    {"own_type", "specific", "caught"},
    {"own_virtual_base", "specific", "caught"},
    {"own_exception_base", "generic", "caught"},
    {"own_ambiguous_base", "no-handler", "terminate"},
    {"own_private_base", "no-handler", "terminate"},
    {"own_int", "specific", "caught"},
    {"own_unrelated", "no-handler", "terminate"},
};

// The fields of each line that host.cpp prints, by scenario.
using Results = std::map<std::string, std::map<std::string, std::string>>;

std::string Built(const std::string& name) { return BuildPath("tests/preload/throw/" + name); }

Results RunPreloaded(const Command& command) {
  const Result result = RunCommand(command, {{"LD_PRELOAD", Built("libunwind_preload.so")}});
  EXPECT_EQ(result.status, 0) << result.err;
  Results results;
  std::istringstream words(result.out);
  for (std::string word, scenario; words >> word;) {
    if (const size_t colon = word.find(':'); colon == std::string::npos) {
      scenario = word;
    } else {
      results[scenario][word.substr(0, colon)] = word.substr(colon + 1);
    }
  }
  return results;
}

Results RunPython(const std::string& script, const std::string& library = "") {
  return RunPreloaded({"python3", "-c", "import ctypes, sys\n" + script, Built(library)});
}

// `at_the_end` is the answer where the search passes all the frames of the main thread's scenario.
void ExpectAll(Results results, const std::string& at_the_end) {
  ASSERT_EQ(results.size(), std::size(kExpectations));
  for (const Expectation& expected : kExpectations) {
    SCOPED_TRACE(expected.scenario);
    const std::string scenario = expected.scenario;
    std::string said = expected.said;
    const bool stops_early =
        scenario == "thread" || scenario == "signal" || scenario == "no_tables";
    if (said == "no-handler" && !stops_early) said = at_the_end;
    auto& fields = results[scenario];
    EXPECT_EQ(fields["said"], said);
    EXPECT_EQ(fields["then"], said == "specific" || said == "generic" ? "caught" : "returned");
    if (expected.really != nullptr) {
      EXPECT_EQ(fields["really"], expected.really);
    }
  }
  EXPECT_EQ(results["same_frame"]["depth"], "0");
  EXPECT_EQ(results["bad_alloc"]["depth"], "1");
}

class CatcherTest : public testing::TestWithParam<const char*> {};

TEST_P(CatcherTest, AgreesWithARealThrow) {
  ExpectAll(RunPreloaded({Built(GetParam())}), "no-handler");
}

INSTANTIATE_TEST_SUITE_P(Hosts, CatcherTest,
                         testing::Values("gcc_O0", "gcc_O2", "gcc_no_pie", "clang_O0", "clang_O2",
                                         "clang_no_plt"),
                         [](const auto& host) { return std::string(host.param); });

TEST(Catcher, ThrowsInAPluginWhoseRuntimeIsLocal) {
  ExpectAll(RunPython("ctypes.CDLL(sys.argv[1]).RunScenarios()", "gcc_plugin"), "interpreter");
}

TEST(Catcher, NeverThrowsIntoCtypes) {
  Results results = RunPython(
      "print('ctypes', end='', flush=True)\n"
      "print(' code:%d' % ctypes.CDLL(None).TestAllocate(None, None))");
  EXPECT_EQ(results["ctypes"]["said"], "interpreter");
  EXPECT_EQ(results["ctypes"]["depth"], "0");
  EXPECT_EQ(results["ctypes"]["code"], "2");
}

TEST(Catcher, StopsAtTheLoader) {
  Results results = RunPython("ctypes.CDLL(sys.argv[1])", "libconstructor.so");
  EXPECT_EQ(results["constructor"]["said"], "no-handler");
  EXPECT_EQ(results["constructor"]["depth"], "1");
  EXPECT_EQ(results["constructor"]["code"], "2");
}

TEST(Catcher, NeverThrowsIntoAHiddenRuntime) {
  Results results = RunPreloaded({Built("gcc_static")});
  ASSERT_EQ(results.size(), std::size(kExpectations));
  for (auto& [scenario, fields] : results) EXPECT_EQ(fields["then"], "returned") << scenario;
  EXPECT_EQ(results["bad_alloc"]["said"], "no-cxx-runtime");
  EXPECT_EQ(results["nothing"]["said"], "no-handler");
}

}  // namespace
}  // namespace gpuguard::test
