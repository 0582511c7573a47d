#define TABLE "hooks/hip/runtime.inc"
#define TABLE_ROWS HipRows
#define TABLE_VENDOR kHip
#define TABLE_LAYER kRuntime
#include "hooks/define_table.h"
