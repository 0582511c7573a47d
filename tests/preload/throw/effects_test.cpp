#include "preload/throw/effects.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/text.h"

namespace gpuguard::unwind {
namespace {

std::string NameOf(Register number) {
  return number == kScratch ? "t" : number == kNoRegister ? "?" : "r" + std::to_string(number);
}

std::string OperandOf(const Step& step) {
  std::string text;
  for (const Register part : {step.base, step.index}) {
    if (part != kNoRegister) text += NameOf(part) + '+';
  }
  text += std::to_string(step.offset);
  return text.ends_with("+0") ? text.substr(0, text.size() - 2) : text;
}

std::string StepsOf(const Effects& effects) {
  std::string text;
  for (const Step& step : std::span(effects.steps).first(effects.count)) {
    const std::string value = NameOf(step.value);
    const std::string operand = OperandOf(step);
    if (step.kind == Step::kSet) text += Cat(value, '=', operand);
    if (step.kind == Step::kSetLow) text += Cat(value, "=low ", operand);
    if (step.kind == Step::kLoad) text += Cat(value, "=[", operand, ']');
    if (step.kind == Step::kStore) text += Cat('[', operand, "]=", value);
    if (step.kind == Step::kTest) text += "test " + value;
    if (step.kind == Step::kGo) text += "go " + value;
    text += ';';
  }
  return text;
}

Effects OfX86(const std::vector<uint8_t>& code) { return X86Effects(code); }

Effects OfAarch64(uint32_t word) {
  return Aarch64Effects({reinterpret_cast<const uint8_t*>(&word), sizeof word});
}

// rax is r0, rcx r1, rdx r2, rbx r3, rsp r4, rbp r5, rsi r6 and rdi r7.
TEST(X86Effects, FollowPointersAndConstants) {
  const std::pair<std::vector<uint8_t>, std::string> cases[] = {
      {{0x48, 0x89, 0xdf}, "r7=r3;"},                                    // mov %rbx,%rdi
      {{0x89, 0xc6}, "r6=low r0;"},                                      // mov %eax,%esi
      {{0x40, 0x88, 0xc6}, ""},                                          // mov %al,%sil
      {{0x31, 0xc0}, "r0=0;"},                                           // xor %eax,%eax
      {{0x48, 0x8b, 0x45, 0xf8}, "t=[r5+-8];r0=t;"},                     // mov -8(%rbp),%rax
      {{0x48, 0x89, 0x44, 0x24, 0x10}, "[r4+16]=r0;"},                   // mov %rax,16(%rsp)
      {{0xc7, 0x44, 0x24, 0x04, 1, 0, 0, 0}, "[r4+4]=?;"},               // movl $1,4(%rsp)
      {{0x48, 0xc7, 0x44, 0x24, 0x08, 0, 0, 0, 0}, "t=0;[r4+8]=t;"},     // movq $0,8(%rsp)
      {{0x48, 0x8d, 0x54, 0x8b, 0x08}, "r2=r3+r1+8;"},                   // lea 8(%rbx,%rcx,4),%rdx
      {{0x48, 0x85, 0xdb}, "test r3;test r3;"},                          // test %rbx,%rbx
      {{0x85, 0xc0}, ""},                                                // test %eax,%eax
      {{0x48, 0x83, 0x7c, 0x24, 0x08, 0}, "t=[r4+8];test t;"},           // cmpq $0,8(%rsp)
      {{0xff, 0x50, 0x10}, "t=[r0+16];go t;"},                           // call *16(%rax)
      {{0x48, 0x83, 0x45, 0xe8, 0x08}, "t=[r5+-24];t=t+8;[r5+-24]=t;"},  // addq $8,-24(%rbp)
      {{0x53}, "[r4+-8]=r3;r4=r4+-8;"},                                  // push %rbx
      {{0x5d}, "r4=r4+8;r5=[r4+-8];"},                                   // pop %rbp
      {{0x48, 0x83, 0xec, 0x18}, "r4=r4+-24;"},                          // sub $24,%rsp
      {{0x0f, 0x10, 0x0f}, "r18=[r7];r19=[r7+8];"},                      // movups (%rdi),%xmm1
  };
  for (const auto& [code, steps] : cases) EXPECT_EQ(StepsOf(OfX86(code)), steps);
}

TEST(X86Effects, TellWhetherAResultIsReadOrLost) {
  const uint64_t rax = Bit(0);
  EXPECT_EQ(OfX86({0x85, 0xc0}).may_read & rax, rax);  // test %eax,%eax
  EXPECT_EQ(OfX86({0x31, 0xc0}).may_read & rax, 0);    // xor %eax,%eax
  EXPECT_EQ(OfX86({0x31, 0xc0}).overwrites & rax, rax);
  EXPECT_EQ(OfX86({0x0f, 0x95, 0xc0}).overwrites & rax, 0);  // setne %al
  EXPECT_EQ(OfX86({0x0f, 0xa2}).may_read, UINT64_MAX);       // cpuid
  EXPECT_EQ(OfX86({0x48, 0x8b}).may_read, UINT64_MAX);       // Cut short.
}

TEST(Aarch64Effects, FollowPointersAndConstants) {
  const std::pair<uint32_t, std::string> cases[] = {
      {0xaa1303e0, "r0=r19;"},                                   // mov x0, x19
      {0x2a0003e1, "r1=low r0;"},                                // mov w1, w0
      {0xaa1f03e1, "r1=0;"},                                     // mov x1, xzr
      {0x52800040, "r0=2;"},                                     // mov w0, #2
      {0xf9400fe0, "r0=[r31+24];"},                              // ldr x0, [sp, #24]
      {0xf90007ff, "t=0;[r31+8]=t;"},                            // str xzr, [sp, #8]
      {0xb9000be0, "[r31+8]=?;"},                                // str w0, [sp, #8]
      {0xa9be7bfd, "[r31+-32]=r29;[r31+-24]=r30;r31=r31+-32;"},  // stp x29, x30, [sp, #-32]!
      {0xa8c27bfd, "r29=[r31];r30=[r31+8];r31=r31+32;"},         // ldp x29, x30, [sp], #32
      {0x91004260, "r0=r19+16;"},                                // add x0, x19, #16
      {0xb4000013, "test r19;"},                                 // cbz x19
      {0x34000000, ""},                                          // cbz w0
      {0xf100027f, "test r19;?=r19;"},                           // cmp x19, #0
  };
  for (const auto& [word, steps] : cases) EXPECT_EQ(StepsOf(OfAarch64(word)), steps);
}

TEST(Aarch64Effects, TellWhetherAResultIsReadOrLost) {
  const uint64_t x0 = Bit(0);
  EXPECT_EQ(OfAarch64(0x34000000).may_read & x0, x0);  // cbz w0
  EXPECT_EQ(OfAarch64(0x52800040).may_read & x0, 0);   // mov w0, #2
  EXPECT_EQ(OfAarch64(0x52800040).overwrites & x0, x0);
  EXPECT_EQ(OfAarch64(0xd4000001).may_read, UINT64_MAX);  // svc
}

}  // namespace
}  // namespace gpuguard::unwind
