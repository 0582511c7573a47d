// The variants of the vendors' entry points: each call is counted once, on the right stream.

#include <csignal>

#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

class Variants : public Guarded {
 protected:
  void ExpectStreamZeroIs(const std::string& stream, const std::vector<Json>& events) {
    int launches = 0;
    for (Json event : events) {
      if (!event["stream"].is_null()) {
        EXPECT_EQ(event["default_stream"], stream) << event["api"];
      }
      if (event["kind"] != "launch") continue;
      ++launches;
      EXPECT_EQ(event["kernel"], "variant_kernel");
      EXPECT_EQ(event["grid"], Json({5, 1, 1}));
    }
    EXPECT_EQ(launches, 3);
  }
};

TEST_F(Variants, OfASharedRuntime) {
  for (const std::string build : {"12", "13", "12_per_thread", "13_per_thread"}) {
    SCOPED_TRACE(build);
    const Result result = Run({Scenario("runtime_variants_" + build)});
    ASSERT_EQ(result.status, 0) << result.out << result.err;
    std::vector<Json> events = Events();
    std::string called;
    for (Json& event : events) {
      const std::string api = event["api"];
      called += api.substr(0, api.find("_pt")) + "\n";
    }
    EXPECT_EQ(called, result.out);
    ExpectStreamZeroIs(build.size() > 2 ? "per-thread" : "legacy", events);

    Names memory;
    for (Json& alloc : EventsOfKind("alloc"))
      memory.push_back(alloc["memory"].get<std::string>() + " " + alloc["bytes"].dump() + " on " +
                       alloc["device"].dump());
    EXPECT_THAT(memory, ElementsAre("device 2048 on 0", "managed 100 on 0", "pinned 200 on 0",
                                    "pool 300 on 0", "array 1024 on 0", "physical 2097152 on 1"));
  }
}

TEST_F(Variants, BeneathAStaticRuntime) {
  for (const std::string build : {"static", "static_per_thread"}) {
    SCOPED_TRACE(build);
    ASSERT_EQ(Run({Scenario("runtime_variants_" + build)}).status, 0);
    ExpectStreamZeroIs(build == "static" ? "legacy" : "per-thread", Events());
    EXPECT_EQ(EventsOfKind("alloc").size(), 6);
    EXPECT_EQ(EventsOfKind("free").size(), 5);
    EXPECT_THAT(ProcessReport()["notices"], IsEmpty());
  }
}

TEST_F(Variants, OfMemoryFromAnotherProcess) {
  ASSERT_EQ(Run({Scenario("shares_memory")}).status, 0);
  std::vector<Json> events = Events();
  ASSERT_EQ(events.size(), 3);
  EXPECT_EQ(events[1]["memory"], "ipc");
  EXPECT_EQ(events[2]["address"], events[1]["address"]);
  EXPECT_NE(events[1]["pid"], events[0]["pid"]);
}

TEST_F(Variants, OfHip) {
  for (const std::string& build : HipBuilds()) {
    SCOPED_TRACE(build);
    const Result result = Run({Scenario("hip_variants")}, {}, FlagsFor(build));
    ASSERT_EQ(result.status, 128 + SIGKILL) << result.out << result.err;
    int twins = 0;
    for (Json& event : Events()) {
      if (!event["api"].get<std::string>().ends_with("_spt")) continue;
      ++twins;
      EXPECT_EQ(event["default_stream"], "per-thread");
    }
    EXPECT_EQ(twins, 3);
    Json launches = EventsOfKind("launch");
    ASSERT_EQ(launches.size(), 3);
    EXPECT_EQ(launches[2]["default_stream"], "legacy");
    EXPECT_EQ(OnlyFinding("unfinished")["suspects"].at(0)["grid"][0], 6);
  }
}

}  // namespace
}  // namespace gpuguard::test
