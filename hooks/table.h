#pragma once

// The forms of a row in the tables (*.inc). Whoever includes a table first defines
//
//   HOOK(id, symbol, versions, per_thread, op, (parameters), description...)
//
// where `op` is a Op, and the description uses `call`, a Describer.

#define ROW(name, versions, ...) HOOK(name, name, versions, false, __VA_ARGS__)
// For a name whose signature differs between versions.
#define ROW_AS(id, name, versions, ...) HOOK(id, name, versions, false, __VA_ARGS__)

// With a twin in which stream 0 is the calling thread's own.
#define ROW_PTSZ(name, versions, ...) \
  ROW(name, versions, __VA_ARGS__) HOOK(name##_ptsz, name##_ptsz, versions, true, __VA_ARGS__)
#define ROW_PTSZ_AS(id, name, versions, ...) \
  ROW_AS(id, name, versions, __VA_ARGS__) HOOK(id##_ptsz, name##_ptsz, versions, true, __VA_ARGS__)
#define ROW_PTDS(name, versions, ...) \
  ROW(name, versions, __VA_ARGS__) HOOK(name##_ptds, name##_ptds, versions, true, __VA_ARGS__)
#define ROW_SPT(name, versions, twin_versions, ...) \
  ROW(name, versions, __VA_ARGS__) HOOK(name##_spt, name##_spt, twin_versions, true, __VA_ARGS__)

// Each calls F(index, version, ...) for the symbol versions that it stands for; hooks/exports.map
// declares them to the linker.
#define UNVERSIONED(F, ...) F(0, "", __VA_ARGS__)
#define CUDA_11(F, ...) F(11, "libcudart.so.11.0", __VA_ARGS__)
#define CUDA_12(F, ...) F(12, "libcudart.so.12", __VA_ARGS__)
#define CUDA_13(F, ...) F(13, "libcudart.so.13", __VA_ARGS__)
#define CUDA_11_12(F, ...) CUDA_11(F, __VA_ARGS__) CUDA_12(F, __VA_ARGS__)
#define CUDA_12_13(F, ...) CUDA_12(F, __VA_ARGS__) CUDA_13(F, __VA_ARGS__)
#define CUDA_ALL(F, ...) CUDA_11(F, __VA_ARGS__) CUDA_12_13(F, __VA_ARGS__)
#define HIP_4_2(F, ...) F(0, "hip_4.2", __VA_ARGS__)
#define HIP_4_3(F, ...) F(0, "hip_4.3", __VA_ARGS__)
#define HIP_4_4(F, ...) F(0, "hip_4.4", __VA_ARGS__)
#define HIP_4_5(F, ...) F(0, "hip_4.5", __VA_ARGS__)
#define HIP_5_1(F, ...) F(0, "hip_5.1", __VA_ARGS__)
#define HIP_5_2(F, ...) F(0, "hip_5.2", __VA_ARGS__)
#define HIP_5_3(F, ...) F(0, "hip_5.3", __VA_ARGS__)
#define HIP_5_5(F, ...) F(0, "hip_5.5", __VA_ARGS__)
#define HIP_6_0(F, ...) F(0, "hip_6.0", __VA_ARGS__)
#define HIP_6_1(F, ...) F(0, "hip_6.1", __VA_ARGS__)
#define HIP_6_2(F, ...) F(0, "hip_6.2", __VA_ARGS__)
#define HIP_6_4(F, ...) F(0, "hip_6.4", __VA_ARGS__)
#define HIP_6_5(F, ...) F(0, "hip_6.5", __VA_ARGS__)
#define HIP_7_1(F, ...) F(0, "hip_7.1", __VA_ARGS__)
#define HIP_7_2(F, ...) F(0, "hip_7.2", __VA_ARGS__)
#define HIP_7_14(F, ...) F(0, "hip_7.14", __VA_ARGS__)
