#define TABLE "hooks/cuda/runtime.inc"
#define TABLE_ROWS CudaRuntimeRows
#define TABLE_VENDOR kCuda
#define TABLE_LAYER kRuntime
#include "hooks/define_table.h"
