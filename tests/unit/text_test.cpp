#include "base/text.h"

#include <gtest/gtest.h>

#include "analysis/render/event_text.h"
#include "analysis/symbols/ownership.h"
#include "base/function_name.h"

namespace gpuguard::render {
namespace {

using namespace symbols;

TEST(Text, PrintableKeepsLettersAndDisarmsTheRest) {
  EXPECT_EQ(Printable("模型 é 😀"), "模型 é 😀");
  EXPECT_EQ(Printable("a\n\x1b[0m\x7f"), "a\\x0a\\x1b[0m\\x7f");
  EXPECT_EQ(Printable("\xc2\x9b \xc0\xaf \xed\xa0\x80 \xe2\x82"),
            "\\xc2\\x9b \\xc0\\xaf \\xed\\xa0\\x80 \\xe2\\x82");
  EXPECT_EQ(Printable(Cat("\xe2\x80", "\xae")), "\\xe2\\x80\\xae");
}

TEST(Text, NumbersAndPathsReadWell) {
  EXPECT_EQ(HumanBytes(1023), "1023 B");
  EXPECT_EQ(HumanBytes(3 << 19), "1.5 MiB");
  EXPECT_EQ(HumanBytes(UINT64_MAX), "16 EiB");
  EXPECT_EQ(TimeText(1'709'251'199'000'042'000), "2024-02-29T23:59:59.000042Z");
  EXPECT_EQ(ShellQuote("/logs/it's here"), "'/logs/it'\\''s here'");
  EXPECT_EQ(Shorten("ééééé", 8), "éé...");
}

TEST(KernelName, LosesItsSignatureButNotItsMeaning) {
  EXPECT_EQ(WithoutSignature("plain_c_kernel"), "plain_c_kernel");
  EXPECT_EQ(WithoutSignature("(anonymous namespace)::k(void (*)(int), float)"), "k");
  EXPECT_EQ(WithoutSignature("std::enable_if<true, void>::type ns::k<a<b, c>, 2>(a<b, c>)"),
            "ns::k<a<b, c>, 2>");
  EXPECT_EQ(BareName("void ns::k<ns::Op<int> >(int)"), "k");
  EXPECT_EQ(
      ShortName("void at::native::elementwise<4, at::native::GeluImpl(at::Iterator&)::{lambda()#2}"
                "::operator()() const::{lambda(float)#1}, std::array<char*, 2ul> >(int)",
                60),
      "elementwise<4, GeluImpl, array<char*, 2ul>>");
  EXPECT_EQ(
      ShortName("void apply<512, Metadata<float, 3>, unsigned int, Sqrt<float>, Sqrt<bool> >(int)",
                40),
      "apply<Metadata, Sqrt>");
}

TEST(Ownership, TheUsersFilesAreToldFromPackagesAndFrameworks) {
  EXPECT_EQ(OwnerOfPython("/home/u/torch/train.py"), Owner::kUser);
  EXPECT_EQ(OwnerOfPython("/env/lib/python3.12/site-packages/vllm/model.py"), Owner::kPackage);
  EXPECT_EQ(OwnerOfPython("/env/lib/python3.12/site-packages/torch/nn/x.py"), Owner::kFramework);
  EXPECT_EQ(OwnerOfPython("/usr/lib/python3.11/threading.py"), Owner::kFramework);
}

}  // namespace
}  // namespace gpuguard::render
