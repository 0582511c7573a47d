#pragma once

#include <cstdint>
#include <cstring>
#include <span>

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

std::span<const PythonLayout> PythonLayouts();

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
