// Launchers' variables, the sorting of logs into runs, and the order of failures across hosts.

#include <gtest/gtest.h>

#include <map>

#include "analysis/diagnose/job.h"
#include "base/text.h"
#include "log/launcher.h"
#include "log/runs.h"

namespace gpuguard::test {
namespace {

using Runs = std::vector<log::Run>;

std::string Place(const std::map<std::string, std::string>& variables) {
  const log::Placement place = log::FindPlacement(
      [&](const char* name) {
        return variables.contains(name) ? variables.at(name).c_str() : nullptr;
      },
      "n1");
  return Cat(place.launcher, '|', place.job, '|', place.rank, '/', place.world_size, '|',
             place.restarts);
}

TEST(Launchers, SrunNumbersItsTasksButNotTheBatchScript) {
  EXPECT_EQ(Place({{"SLURM_PROCID", "3"},
                   {"SLURM_JOB_ID", "81"},
                   {"SLURM_STEP_ID", "2"},
                   {"SLURM_NTASKS", "64"},
                   {"SLURM_STEP_NUM_TASKS", "8"},
                   {"SLURM_RESTART_COUNT", "1"}}),
            "Slurm|81.2|3/8|1");
  EXPECT_EQ(Place({{"SLURM_PROCID", "0"}, {"SLURM_JOB_ID", "81"}, {"SLURM_NTASKS", "64"}}),
            "Slurm|81|0/0|0");
}

TEST(Launchers, TheInnermostGivesTheRank) {
  EXPECT_EQ(Place({{"RANK", "9"},
                   {"WORLD_SIZE", "16"},
                   {"TORCHELASTIC_RUN_ID", "none"},
                   {"TORCHELASTIC_RESTART_COUNT", "2"},
                   {"MASTER_ADDR", "n0"},
                   {"MASTER_PORT", "29500"},
                   {"SLURM_PROCID", "1"},
                   {"SLURM_JOB_ID", "81"},
                   {"SLURM_STEP_NUM_TASKS", "2"}}),
            "torchrun|81.n0:29500|9/16|2");
  EXPECT_EQ(Place({{"PMI_RANK", "5"}, {"PMI_SIZE", "6"}, {"SLURM_PROCID", "0"}}), "PMI||5/6|0");
}

TEST(Launchers, AnOuterSizeCountsOnlyWithTheSameRank) {
  EXPECT_EQ(Place({{"PMIX_RANK", "1"}, {"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "4"}}),
            "PMIx||1/4|0");
  EXPECT_EQ(Place({{"PMIX_RANK", "1"}, {"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "4"}}),
            "PMIx||1/0|0");
}

TEST(Launchers, AJobOnLoopbackIsNamedForItsHost) {
  EXPECT_EQ(Place({{"RANK", "0"},
                   {"WORLD_SIZE", "2"},
                   {"LOCAL_WORLD_SIZE", "2"},
                   {"MASTER_ADDR", "127.0.0.1"},
                   {"MASTER_PORT", "29500"}}),
            "|n1:29500|0/2|0");
}

TEST(Launchers, NonsenseIsIgnored) {
  EXPECT_EQ(Place({{"RANK", "-1"}, {"WORLD_SIZE", "4"}, {"SLURM_JOB_ID", "81"}}), "||-1/0|0");
  EXPECT_EQ(Place({{"RANK", "4"}, {"WORLD_SIZE", "4"}}), "||4/0|0");
  EXPECT_EQ(Place({{"RANK", "99999999999"}, {"PMI_RANK", "2"}}), "PMI||2/0|0");
}

constexpr uint64_t Seconds(uint64_t count) { return count * 1'000'000'000; }

log::Identity Lived(const char* host, int32_t rank, uint64_t from, uint64_t to,
                    uint32_t restarts = 0) {
  static int32_t pid = 100;
  log::Identity log;
  log.host = host;
  log.pid = log.process_group = ++pid;
  log.rank = rank;
  log.restarts = restarts;
  log.loaded_ns = log.start_ns = Seconds(from);
  log.last_ns = Seconds(to);
  return log;
}

Runs Sorted(const std::vector<log::Identity>& logs) { return log::GroupIntoRuns(logs); }

TEST(Runs, ARankThatWasMissingJoinsTheRunThatItLivedIn) {
  EXPECT_EQ(Sorted({Lived("a", 0, 0, 5), Lived("a", 1, 10, 15), Lived("a", 0, 11, 15)}),
            Runs({{0}, {1, 2}}));
}

TEST(Runs, RestartsAreMatchedByTheirCountWhenAClockIsWrong) {
  EXPECT_EQ(Sorted({Lived("a", 0, 0, 9), Lived("a", 0, 10, 19, 1), Lived("b", 1, 11, 20),
                    Lived("b", 1, 21, 30, 1)}),
            Runs({{0, 2}, {1, 3}}));
}

TEST(Runs, HostsThatCountRestartsDifferentlyAreMatchedByTime) {
  EXPECT_EQ(Sorted({Lived("a", 0, 0, 9), Lived("b", 1, 1, 9), Lived("a", 0, 10, 19, 1),
                    Lived("b", 1, 11, 19)}),
            Runs({{0, 1}, {2, 3}}));
}

TEST(Runs, OnlyAnotherHostMaySeemHoursAway) {
  EXPECT_EQ(Sorted({Lived("a", 0, 0, 9), Lived("a", 1, 7200, 7209)}), Runs({{0}, {1}}));
  EXPECT_EQ(Sorted({Lived("a", 0, 0, 9), Lived("b", 1, 7200, 7209)}), Runs({{0, 1}}));
}

TEST(Runs, HostsThatSpellTheAddressDifferentlyAreOneRunIfThatMakesItWhole) {
  std::vector logs = {Lived("a", 0, 0, 9), Lived("b", 1, 1, 9)};
  logs[0].job = "localhost:29500";
  logs[1].job = "a.cluster:29500";
  logs[0].world_size = logs[1].world_size = 2;
  EXPECT_EQ(Sorted(logs), Runs({{0, 1}}));
  logs[0].world_size = logs[1].world_size = 3;
  EXPECT_EQ(Sorted(logs), Runs({{0}, {1}}));
}

TEST(Runs, ARanksChildrenAndItsLauncherBelongToIt) {
  std::vector logs = {Lived("a", -1, 0, 50), Lived("a", 0, 1, 9), Lived("a", 0, 20, 21),
                      Lived("a", -1, 22, 23)};
  logs[1].parent_pid = logs[0].pid;
  logs[2].parent_pid = logs[1].pid;
  EXPECT_EQ(Sorted(logs), Runs({{0, 1, 2}, {3}}));
}

diagnose::Member Failing(const log::Identity& log) {
  diagnose::Member member;
  member.identity = log;
  member.role = diagnose::Role::kFailed;
  member.time_ns = log.last_ns;
  return member;
}

TEST(Clocks, AFailureOnAnotherHostIsARival) {
  const diagnose::Job job =
      diagnose::MergeJob({Failing(Lived("a", 0, 0, 100)), Failing(Lived("a", 1, 0, 101)),
                          Failing(Lived("b", 2, 5, 102))});
  EXPECT_EQ(job.first_failure, 0);
  ASSERT_EQ(job.rivals.size(), 1);
  EXPECT_EQ(job.rivals[0].member, 2);
  EXPECT_EQ(job.rivals[0].later_ns, Seconds(2));
  EXPECT_TRUE(job.rivals[0].sooner_after_start);
  EXPECT_TRUE(job.offsets.empty());
}

TEST(Clocks, OneThatIsPlainlyWrongDoesNotDecide) {
  const diagnose::Job job =
      diagnose::MergeJob({Failing(Lived("slow", 0, 0, 30)), Failing(Lived("a", 1, 3600, 3610)),
                          Failing(Lived("b", 2, 3600, 3620))});
  EXPECT_EQ(job.first_failure, 1);
  ASSERT_EQ(job.offsets.size(), 1);
  EXPECT_EQ(job.offsets[0].host, "slow");
}

}  // namespace
}  // namespace gpuguard::test
