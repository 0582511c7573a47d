#include "base/settings.h"

#include <gmock/gmock.h>

#include <regex>

#include "base/text.h"
#include "tests/support/process.h"

namespace gpuguard::preload {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Settings With(const std::string& entry) {
  const char* environment[] = {"PATH=/bin", entry.c_str(), nullptr};
  return ReadSettings(environment);
}

TEST(Settings, HaveTheirDocumentedDefaults) {
  const Settings settings = With("GPUGUARD_OOM=");
  EXPECT_TRUE(settings.enabled);
  EXPECT_EQ(settings.log_size, 16 << 20);
  EXPECT_EQ(settings.sync_timeout_ns, 2'000'000'000);
  EXPECT_EQ(settings.oom, OomMode::kAuto);
  EXPECT_EQ(settings.verbosity, Verbosity::kWarn);
  EXPECT_TRUE(settings.sync.empty());
  EXPECT_THAT(settings.warnings, IsEmpty());
}

TEST(Settings, AreReadAsPeopleTypeThem) {
  for (const char* on : {"1", "on", "True", " YES\r", "\"1\""}) {
    EXPECT_EQ(With(Cat("GPUGUARD_SYNC=", on)).sync.text(), "1") << on;
  }
  for (const char* off : {"0", "Off", "false\r", "no"})
    EXPECT_FALSE(With(Cat("GPUGUARD=", off)).enabled);
  for (const char* size : {"2G", "2GiB", "2 gb", "2048m", "2147483648", "2.0G"}) {
    EXPECT_EQ(With(Cat("GPUGUARD_LOG_SIZE=", size)).log_size, uint64_t{2} << 30) << size;
  }
  for (const char* time : {"30", "30s", "0.5min", "30000 ms", "30 Seconds"}) {
    EXPECT_EQ(With(Cat("GPUGUARD_SYNC_TIMEOUT=", time)).sync_timeout_ns, 30'000'000'000) << time;
  }
  EXPECT_EQ(With("GPUGUARD_OOM= Throw ").oom, OomMode::kThrow);
  EXPECT_EQ(With("GPUGUARD_TRACE=1").trace, "stderr");
  EXPECT_EQ(With("GPUGUARD_TRACE=0").trace, "");
  EXPECT_EQ(With("GPUGUARD_TRACE=My Trace.txt\r").trace, "My Trace.txt");
}

TEST(Settings, ABadValueGetsOneWarningAndTheDefault) {
  for (const char* size : {"big", "-1", "1K", "5G", "1.2.3M", "99999999999999999999G", ".", "M"}) {
    const Settings settings = With(Cat("GPUGUARD_LOG_SIZE=", size));
    EXPECT_EQ(settings.log_size, 16 << 20) << size;
    EXPECT_THAT(settings.warnings, ElementsAre(HasSubstr("from 256K to 4G; using 16M"))) << size;
  }
  EXPECT_THAT(With("GPUGUARD_OOM=thorw").warnings, ElementsAre(HasSubstr("auto, throw or return")));
  for (const char* selector : {"launch:9-3", "launch:x", "launch:", ",", "12-15", "2"}) {
    const Settings settings = With(Cat("GPUGUARD_SYNC=", selector));
    EXPECT_TRUE(settings.sync.empty()) << selector;
    EXPECT_EQ(settings.warnings.size(), 1) << selector;
  }
}

TEST(Settings, AMistypedNameGetsASuggestion) {
  for (const auto& [typed, meant] : {std::pair("GPUGUARD_SNYC", "GPUGUARD_SYNC?"),
                                     {"gpuguard_sync", "GPUGUARD_SYNC?"},
                                     {"GPU_GUARD_OOM", "GPUGUARD_OOM?"},
                                     {"GPUGUARD_VERBOSE", "GPUGUARD_VERBOSITY?"},
                                     {"GPUGUARD_LOG_DIR", "GPUGUARD_DIR?"},
                                     {"GPUGUARD_TIMEOUT", "GPUGUARD_SYNC_TIMEOUT?"},
                                     {"GPUGUARD_ELEPHANT", "--help"}}) {
    EXPECT_THAT(With(Cat(typed, "=1")).warnings, ElementsAre(HasSubstr(meant)));
  }
}

TEST(Settings, HangsAndExits) {
  EXPECT_EQ(With("GPUGUARD_HANG=2min").hang_ns, 120'000'000'000);
  EXPECT_EQ(With("GPUGUARD_HANG=1").hang_ns, 1'000'000'000);
  for (const char* off : {"GPUGUARD_HANG=off", "GPUGUARD_HANG=0s", "GPUGUARD_EXIT_ON=none"}) {
    EXPECT_THAT(With(off).warnings, IsEmpty()) << off;
  }
  const ExitOn both = With("GPUGUARD_EXIT_ON=Hang , FAULT").exit_on;
  EXPECT_TRUE(both.fault && both.hang);
  for (const char* bad : {"GPUGUARD_HANG=on", "GPUGUARD_HANG=1ms", "GPUGUARD_EXIT_ON=fault,oom"}) {
    const Settings settings = With(bad);
    EXPECT_THAT(settings.warnings, ElementsAre(HasSubstr("it stays off"))) << bad;
    EXPECT_TRUE(settings.hang_ns == 0 && !settings.exit_on.fault) << bad;
  }
}

TEST(Settings, TheManualListsEachOneAndNamesNoOther) {
  const std::string page = test::ReadFile(test::SourcePath("docs/reference/settings.md"));
  for (const Setting& setting : AllSettings()) {
    EXPECT_THAT(page, HasSubstr(Cat("| `", setting.name, "` | ", setting.values, " | ",
                                    setting.fallback.empty() ? "unset" : setting.fallback, " |")));
  }
  const std::string manual =
      test::RunCommand(
          {"sh", "-c", "cd \"$0\" && cat README.md docs/*.md docs/*/*.md", test::SourcePath("")})
          .out;
  const std::regex name(R"(\bGPUGUARD_[A-Z_]+)");
  for (std::sregex_iterator found(manual.begin(), manual.end(), name), end; found != end; ++found) {
    EXPECT_THAT(With(found->str() + "=").warnings, IsEmpty());
  }
}

TEST(Selector, MatchesAnyFormOfAName) {
  const std::string mangled = "_ZN4demo4fillIfLi4EEEvPT_";
  for (const char* glob : {"fill", "demo::fill", "demo::fill<float, 4>", "fill<float, 4>", "*fill*",
                           "other, fil?", "void demo::fill<float, 4>(float*)", "_ZN4demo*"}) {
    EXPECT_TRUE(With(Cat("GPUGUARD_SYNC=", glob)).sync.ChoosesKernel(mangled)) << glob;
  }
  for (const char* glob : {"fil", "demo", "fill<double, 4>", "launch:1-9"}) {
    EXPECT_FALSE(With(Cat("GPUGUARD_SYNC=", glob)).sync.ChoosesKernel(mangled)) << glob;
  }
}

TEST(Selector, RangesIncludeBothEnds) {
  const Selector selector = With("GPUGUARD_SYNC=launch:2-3, name, launch:5, launch:8-").sync;
  std::vector<int> chosen;
  for (int launch = 1; launch < 10; ++launch) {
    if (selector.ChoosesLaunch(launch)) chosen.push_back(launch);
  }
  EXPECT_THAT(chosen, ElementsAre(2, 3, 5, 8, 9));
}

}  // namespace
}  // namespace gpuguard::preload
