#pragma once

#include <cstdint>
#include <cstring>
#include <span>

#include "base/python_versions.h"

namespace gpuguard::stacks {

// Where one build of CPython keeps what we read, in bytes. Fields that it lacks stay 0.
struct PythonLayout {
  int minor = 0;
  int header = 0;  // sizeof(PyObject): 16, or 32 when free-threaded.
  int thread_frame = 0;
  int cframe_frame = 0;  // 3.11 and 3.12 reach the frame through a _PyCFrame.
  int frame_previous = 0;
  int frame_code = 0;
  int frame_position = 0;  // An index up to 3.10, then a pointer into the bytecode.
  int frame_owner = 0;
  int frame_copy_index = 0;  // 3.14t gives each thread its own copy of the bytecode.
  int code_copies = 0;
  int code_file = 0;
  int code_name = 0;
  int code_first_line = 0;
  int code_lines = 0;
  int code_first_traceable = 0;
  int code_size = 0;  // From 3.11 on, the bytecode starts here.
  int text_kind_shift = 0;
  int text_ascii_size = 0;
  int text_compact_size = 0;
  int frame_globals = 0;
  int frame_locals = 0;
  int type_shared_keys = 0;  // From 3.11 on, the names of the attributes that have no dict.

  constexpr int object_type() const { return header - 8; }
  constexpr int object_length() const { return header; }
  constexpr int cached_hash() const { return header + 8; }  // Of a str or a bytes.
  constexpr int bytes_data() const { return header + 16; }
  constexpr int text_state() const { return header + 16; }
  constexpr int list_items() const { return header + 8; }
  constexpr int number_digits() const { return header + 8; }
  constexpr int dict_keys() const { return header + 16; }
  constexpr int dict_values() const { return header + 24; }
  constexpr int type_name() const { return header + 8; }
  constexpr int type_size() const { return header + 16; }
  constexpr int type_hash() const { return header + 104; }
  constexpr int type_flags() const { return header + 152; }
  constexpr int type_members() const { return header + 224; }
  constexpr int type_dict_offset() const { return header + 272; }
};

// Each row is printed by tests/preload/stacks/python_layout.c, and tested against it.
// clang-format off
inline constexpr PythonLayout kPythonLayouts[] = {
    {.minor = 9, .header = 16, .thread_frame = 24, .frame_previous = 24, .frame_code = 32,
     .frame_position = 104, .code_file = 104, .code_name = 112, .code_first_line = 40,
     .code_lines = 120, .code_size = 176, .text_kind_shift = 2, .text_ascii_size = 48,
     .text_compact_size = 72,
     .frame_globals = 48, .frame_locals = 360},
    {.minor = 10, .header = 16, .thread_frame = 24, .frame_previous = 24, .frame_code = 32,
     .frame_position = 96, .code_file = 104, .code_name = 112, .code_first_line = 40,
     .code_lines = 120, .code_size = 176, .text_kind_shift = 2, .text_ascii_size = 48,
     .text_compact_size = 72,
     .frame_globals = 48, .frame_locals = 352},
    {.minor = 11, .header = 16, .thread_frame = 56, .cframe_frame = 8, .frame_previous = 48,
     .frame_code = 32, .frame_position = 56, .frame_owner = 69, .code_file = 112,
     .code_name = 120, .code_first_line = 72, .code_lines = 136, .code_first_traceable = 168,
     .code_size = 184, .text_kind_shift = 2, .text_ascii_size = 48, .text_compact_size = 72,
     .frame_globals = 8, .frame_locals = 72, .type_shared_keys = 872},
    {.minor = 12, .header = 16, .thread_frame = 56, .cframe_frame = 0, .frame_previous = 8,
     .frame_code = 0, .frame_position = 56, .frame_owner = 70, .code_file = 112, .code_name = 120,
     .code_first_line = 68, .code_lines = 136, .code_first_traceable = 176, .code_size = 192,
     .text_kind_shift = 2, .text_ascii_size = 40, .text_compact_size = 56,
     .frame_globals = 24, .frame_locals = 72, .type_shared_keys = 880},
    {.minor = 13, .header = 16, .thread_frame = 72, .frame_previous = 8, .frame_code = 0,
     .frame_position = 56, .frame_owner = 70, .code_file = 112, .code_name = 120,
     .code_first_line = 68, .code_lines = 136, .code_first_traceable = 184, .code_size = 200,
     .text_kind_shift = 2, .text_ascii_size = 40, .text_compact_size = 56,
     .frame_globals = 24, .frame_locals = 72, .type_shared_keys = 880},
    {.minor = 13, .header = 32, .thread_frame = 72, .frame_previous = 8, .frame_code = 0,
     .frame_position = 56, .frame_owner = 70, .code_file = 128, .code_name = 136,
     .code_first_line = 84, .code_lines = 152, .code_first_traceable = 200, .code_size = 216,
     .text_kind_shift = 2, .text_ascii_size = 56, .text_compact_size = 72,
     .frame_globals = 24, .frame_locals = 72, .type_shared_keys = 896},
    {.minor = 14, .header = 16, .thread_frame = 72, .frame_previous = 8, .frame_code = 0,
     .frame_position = 56, .frame_owner = 74, .code_file = 112, .code_name = 120,
     .code_first_line = 68, .code_lines = 136, .code_first_traceable = 192, .code_size = 208,
     .text_kind_shift = 2, .text_ascii_size = 40, .text_compact_size = 56,
     .frame_globals = 24, .frame_locals = 80, .type_shared_keys = 880},
    {.minor = 14, .header = 32, .thread_frame = 72, .frame_previous = 8, .frame_code = 0,
     .frame_position = 56, .frame_owner = 78, .frame_copy_index = 72, .code_copies = 224,
     .code_file = 128, .code_name = 136, .code_first_line = 84, .code_lines = 152,
     .code_first_traceable = 208, .code_size = 232, .text_kind_shift = 8, .text_ascii_size = 56,
     .text_compact_size = 72,
     .frame_globals = 24, .frame_locals = 80, .type_shared_keys = 896},
    {.minor = 15, .header = 16, .thread_frame = 72, .frame_previous = 8, .frame_code = 0,
     .frame_position = 56, .frame_owner = 74, .code_file = 112, .code_name = 120,
     .code_first_line = 68, .code_lines = 136, .code_first_traceable = 192, .code_size = 208,
     .text_kind_shift = 2, .text_ascii_size = 40, .text_compact_size = 56,
     .frame_globals = 24, .frame_locals = 80, .type_shared_keys = 888},
    {.minor = 15, .header = 32, .thread_frame = 72, .frame_previous = 8, .frame_code = 0,
     .frame_position = 56, .frame_owner = 78, .frame_copy_index = 72, .code_copies = 224,
     .code_file = 128, .code_name = 136, .code_first_line = 84, .code_lines = 152,
     .code_first_traceable = 208, .code_size = 232, .text_kind_shift = 8, .text_ascii_size = 56,
     .text_compact_size = 72,
     .frame_globals = 24, .frame_locals = 80, .type_shared_keys = 904},
};
// clang-format on
static_assert(std::span(kPythonLayouts).front().minor == kOldestPython &&
              std::span(kPythonLayouts).back().minor == kNewestPython);

// The address of something in the interpreter.
using PythonPointer = const char*;

// PyMemberDef, which is part of the stable ABI.
struct PythonMember {
  const char* name;
  int type;
  int64_t offset;
  int flags;
  const char* doc;
};

template <class T = PythonPointer>
T Field(PythonPointer object, int64_t offset) {
  T value;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T is often a pointer, and is meant to be.
  std::memcpy(static_cast<void*>(&value), object + offset, sizeof(T));
  return value;
}

}  // namespace gpuguard::stacks
