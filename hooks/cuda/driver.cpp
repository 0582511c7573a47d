#define TABLE "hooks/cuda/driver.inc"
#define TABLE_ROWS CudaDriverRows
#define TABLE_VENDOR kCuda
#define TABLE_LAYER kDriver
#include "hooks/define_table.h"
