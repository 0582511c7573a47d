// A frame like Rust's: its personality routine is hidden, and refuses foreign exceptions.
#include <unwind.h>

static volatile int sink;

__attribute__((visibility("hidden"))) _Unwind_Reason_Code OtherPersonality(void) {
  return _URC_FATAL_PHASE1_ERROR;
}

void CallThroughOtherLanguage(void (*function)(void)) {
  __asm__(".cfi_personality 0x1b, OtherPersonality");
  function();
  sink = 0;
}
