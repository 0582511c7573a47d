// Kernels whose names and arguments are very large.

#include "base/text.h"
#include "tests/preload/harmless/harmless.h"

namespace gpuguard::test {
namespace {

class Sizes : public Harmless {
 protected:
  std::string Fault(const std::string& name, Command sizes = {},
                    const Environment& environment = {}) {
    RemoveLogs();
    sizes.insert(sizes.begin(), {Host("large_kernel"), name});
    const Result result = Run(sizes, environment, {"--fault", "*"});
    EXPECT_EQ(result.out, "700\n") << result.err;
    return result.err;
  }

  Json Suspect() const { return OnlyFinding("fault").at("suspects").at(0); }
};

// ns::spread<Tag0..., Tag1..., ...>(int*), of at least `size` bytes.
std::string LongName(size_t size) {
  std::string name = "_ZN2ns6spreadI";
  for (int index = 0; name.size() < size; ++index) {
    const std::string tag = Cat("Tag", index, std::string(200, 'x'));
    name += Cat(tag.size(), tag);
  }
  return name + "EEvPi";
}

TEST_F(Sizes, APointerBehindALargeParameterIsRecorded) {
  for (const char* size : {"8000", "32752"}) {
    EXPECT_THAT(Fault("_Z4wide5TablePi", {size}), HasSubstr("argument 2 (int*) points into"))
        << size;
    EXPECT_THAT(Cli({"report"}).out, HasSubstr(Cat('{', size, " bytes}, 0x")));
  }
}

TEST_F(Sizes, ThousandsOfParametersAreRecorded) {
  EXPECT_THAT(Fault("many", Command(3000, "1")), HasSubstr("argument 3001 points into"));
}

TEST_F(Sizes, WhatASmallLogHasNoRoomForIsSaidToBeMissing) {
  Fault("_Z4widei5TablePi", {"4", "32000"}, {{"GPUGUARD_LOG_SIZE", "256K"}});
  EXPECT_THAT(Cli({"report"}).out, HasSubstr("0, {32000 bytes, not recorded}"));
}

TEST_F(Sizes, ALongNameIsDemangledAndSelected) {
  for (const size_t size : {1100, 100'000}) {
    const std::string verdict = Fault(LongName(size), {}, {{"GPUGUARD_SYNC", "ns::spread"}});
    EXPECT_THAT(verdict, HasSubstr("(certain, by sync mode): spread<Tag0"));
    EXPECT_THAT(verdict, HasSubstr("argument 1 (int*) points into"));
    EXPECT_THAT(Suspect()["kernel"].get<std::string>(), EndsWith("xxx>(int*)"));
  }
}

TEST_F(Sizes, ANameThatNestsWithoutEndStaysMangled) {
  for (const char* level : {"P", "1AI", "IJ", "Dp"}) {
    std::string name = "_Z4deep";
    while (name.size() < 100'000) name += level;
    EXPECT_THAT(Fault(name + "i", {}, {{"GPUGUARD_SYNC", "_Z4deep*"}}), HasSubstr("_Z4deep"));
  }
}

TEST_F(Sizes, NumbasTagsAreLeftOut) {
  const std::string flags(96, 'w');
  EXPECT_THAT(
      Fault(Cat("_ZN8__main__5scaleB2v1B96", flags, "EPi"), {}, {{"GPUGUARD_SYNC", "scale"}}),
      HasSubstr("(certain, by sync mode): __main__::scale "));
  EXPECT_EQ(Suspect()["kernel"], "__main__::scale(int*)");
}

}  // namespace
}  // namespace gpuguard::test
