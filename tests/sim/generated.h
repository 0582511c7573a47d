// The tables that generate.py makes from NVIDIA's headers. Each ends in a row with no name.
#pragma once

namespace gpuguard::sim {

struct EntryPoint {
  const char* name;
  int version;
  bool per_thread;
  void (*function)();
};

struct ErrorRow {
  const char* name;
  int code;
};

extern const EntryPoint kEntryPoints[];
extern const ErrorRow kDriverErrors[];
extern const ErrorRow kRuntimeErrors[];

// Null for an unknown code.
inline const char* ErrorName(const ErrorRow* row, int code) {
  while (row->name != nullptr && row->code != code) ++row;
  return row->name;
}

// NVIDIA's wording for the errors that programs look for in messages; the name for the others.
inline const char* ErrorText(const ErrorRow* names, int code) {
  static constexpr ErrorRow kTexts[] = {
      {"no error", 0},
      {"invalid argument", 1},
      {"out of memory", 2},
      {"initialization error", 3},
      {"driver shutting down", 4},
      {"invalid configuration argument", 9},
      {"no CUDA-capable device is detected", 100},
      {"invalid device ordinal", 101},
      {"uncorrectable ECC error encountered", 214},
      {"invalid resource handle", 400},
      {"device not ready", 600},
      {"an illegal memory access was encountered", 700},
      {"too many resources requested for launch", 701},
      {"device-side assert triggered", 710},
      {"misaligned address", 716},
      {"unspecified launch failure", 719},
      {"operation not supported", 801},
      {"operation not permitted when stream is capturing", 900},
      {"operation failed due to a previous error during capture", 901},
      {},
  };
  const char* name = ErrorName(names, code);
  const char* text = ErrorName(kTexts, code);
  return name != nullptr && text != nullptr ? text : name;
}

}  // namespace gpuguard::sim
