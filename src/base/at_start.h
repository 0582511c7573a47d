#pragma once

// For a function that runs in every process, as the preload starts or ends. The linker puts these
// beside the constructors; scattered, each would cost a page fault.
#define GPUGUARD_AT_START [[gnu::hot]]
