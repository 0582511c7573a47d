#include "log/retention.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

#include "base/text.h"

namespace gpuguard::test {
namespace {

using log::StoredLog;
using enum log::Severity;
using testing::ElementsAre;

class Retention : public testing::Test {
 protected:
  // A run of its own, later than all before it.
  void Add(log::Severity severity, const std::string& command = "train", uint64_t place = 0) {
    const uint64_t now_ns = ++clock_ * 1'000'000'000;
    log::Identity log;
    log.command = command;
    log.pid = log.process_group = static_cast<int32_t>(clock_);
    log.loaded_ns = log.start_ns = log.last_ns = now_ns;
    logs_.push_back({log, {severity, now_ns, 0, place}, 1, 1, true});
  }

  void Keep(uint64_t count) {
    for (const size_t i : log::LogsToRemove(logs_, {count})) logs_[i].over = false;
    std::erase_if(logs_, [](const StoredLog& log) { return !log.over; });
  }

  std::vector<StoredLog> logs_;
  uint64_t clock_ = 0;
};

TEST_F(Retention, FailuresGoLastAndTheFirstOfEachKindLastOfAll) {
  for (const log::Severity severity : {kFault, kError, kUnfinished, kEndedBadly, kClean}) {
    Add(severity);
    Add(severity);
  }
  EXPECT_THAT(log::LogsToRemove(logs_, {0}), ElementsAre(8, 9, 7, 6, 5, 3, 1, 4, 2, 0));
}

TEST_F(Retention, AFirstOutlastsRepeatsThatDifferInOneRespect) {
  Add(kFault, "long ago", 1);
  Add(kFault, "ours", 2);
  for (uint64_t restart = 0; restart < 200; ++restart) {
    Add(kFault, restart % 2 == 0 ? "ours" : Cat("ours --resume ", restart),
        restart % 2 == 0 ? 100 + restart : 2);
    Keep(8);
  }
  EXPECT_EQ(logs_[0].identity.pid, 1);
  EXPECT_EQ(logs_[1].identity.pid, 2);
}

TEST_F(Retention, NoSequenceOfOtherJobsRemovesAFirstWhileALesserLogRemains) {
  std::mt19937 random(1);
  std::map<std::tuple<log::Severity, std::string, uint64_t>, int32_t> firsts;
  for (int round = 0; round < 1000; ++round) {
    Add(static_cast<log::Severity>(random() % 6), Cat("job ", random() % 3), random() % 2);
    const StoredLog& log = logs_.back();
    if (log.outcome.severity >= kUnfinished) {
      firsts.try_emplace({log.outcome.severity, log.identity.command, log.outcome.place},
                         log.identity.pid);
    }
    Keep(20);
  }
  ASSERT_EQ(firsts.size(), 18);
  for (const auto& [kind, pid] : firsts) {
    EXPECT_EQ(std::ranges::count(logs_, pid, [](const StoredLog& log) { return log.identity.pid; }),
              1);
  }
}

TEST_F(Retention, AGraverFailureThatEachNewCommandRepeatsLeavesAnothersFirst) {
  Add(kError, "other");
  for (int point = 0; point < 50; ++point) {
    Add(kFault, Cat("sweep --lr ", point), 1);
    Keep(4);
  }
  EXPECT_EQ(logs_[0].identity.command, "other");
}

TEST_F(Retention, ACrashOutlastsRunsThatFinishedDespiteAKnownError) {
  Add(kEndedBadly, "crashed");
  for (int run = 0; run < 50; ++run) {
    Add(kSurvived, Cat("healthy ", run));
    Keep(4);
  }
  EXPECT_EQ(logs_[0].identity.command, "crashed");
}

TEST_F(Retention, RoomIsMadeAtAFirstsCostOnlyWhileFirstsTakeTooMuch) {
  Add(kFault);
  Add(kFault);
  Add(kClean);
  Add(kError);
  EXPECT_THAT(log::LogsToRemove(logs_, {100, 1}), ElementsAre(2));
  EXPECT_THAT(log::LogsToRemove(logs_, {100, 100}), ElementsAre(2, 1));
  EXPECT_THAT(log::LogsToRemove(logs_, {100, 100, 1}), ElementsAre(2, 1, 3));
}

}  // namespace
}  // namespace gpuguard::test
