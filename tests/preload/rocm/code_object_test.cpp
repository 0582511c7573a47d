// Kernel parameters from a code object that the real hipcc built, whole and damaged.

#include "hooks/hip/code_object.h"

#include <elf.h>

#include "base/text.h"
#include "tests/support/guarded.h"

namespace gpuguard::test {
namespace {

constexpr char kStore[] = "0+1 8+8* 16+2";

std::string Bundle() { return ReadFile(BuildPath("tests/sim/hsa/tests/module.hsaco")); }

std::string Text(const std::optional<hooks::Layout>& layout) {
  if (!layout) return "unknown";
  Names parts;
  for (const log::Parameter& one : *layout) {
    parts.push_back(Cat(one.offset, '+', one.size, one.is_pointer != 0 ? "*" : ""));
  }
  return Join(parts, " ");
}

// From a block of just that size, so that a sanitizer sees any read past it.
std::string Store(std::string_view bytes) {
  const std::vector<char> exact(bytes.begin(), bytes.end());
  hooks::Layouts layouts;
  layouts.Read({exact.data(), exact.size()});
  return Text(layouts.Find("Store"));
}

TEST(CodeObject, GivesTheExplicitParametersFromABundleOrABareFile) {
  const std::string bundle = Bundle();
  EXPECT_EQ(Store(bundle), kStore);
  EXPECT_EQ(Store(bundle.substr(bundle.find(ELFMAG))), kStore);
  EXPECT_EQ(Store(ReadFile("/bin/sh")), "unknown");
}

TEST(CodeObject, KernelsOfOneNameThatDifferAreUnknown) {
  std::string bundle = Bundle();
  hooks::Layouts layouts;
  layouts.Read(bundle);
  layouts.Read(bundle);
  EXPECT_EQ(Text(layouts.Find("Store")), kStore);
  EXPECT_EQ(Text(layouts.Find("Other")), "unknown");
  bundle.at(bundle.find(".size\x02") + 5) = 4;
  ASSERT_EQ(Store(bundle), "0+1 8+8* 16+4");
  layouts.Read(bundle);
  EXPECT_EQ(Text(layouts.Find("Store")), "unknown");
}

TEST(CodeObject, AFileThatIsCutShortGivesTheTruthOrNothing) {
  const std::string bundle = Bundle();
  const std::string file = bundle.substr(bundle.find(ELFMAG));
  for (const std::string_view whole : {std::string_view(bundle), std::string_view(file)}) {
    for (size_t size = 0; size < whole.size(); size += 7) {
      ASSERT_THAT(Store(whole.substr(0, size)), testing::AnyOf("unknown", kStore)) << size;
    }
  }
}

// These bytes make the largest counts and lengths, in ELF and in MessagePack.
TEST(CodeObject, NoDamagedByteMakesItCrashOrLoop) {
  const std::string bundle = Bundle();
  const size_t elf = bundle.find(ELFMAG);
  const size_t end = bundle.find("amdhsa.version");
  ASSERT_NE(end, std::string::npos);
  int refused = 0;
  for (size_t at = 0; at < end; at = at == 200 ? elf : at + 1) {
    for (const char byte : {'\xff', '\xdb', '\xdf'}) {
      std::string damaged = bundle;
      damaged[at] = byte;
      refused += Store(damaged) == "unknown" ? 1 : 0;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace gpuguard::test
