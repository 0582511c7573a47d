#pragma once

// A sanitizer calls dlsym while it starts, before the code that it has instrumented can run.
#define GPUGUARD_EARLY __attribute__((no_sanitize("address", "thread", "undefined")))
