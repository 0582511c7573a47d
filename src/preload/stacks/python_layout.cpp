#include "preload/stacks/python_layout.h"

#include "base/python_versions.h"

namespace gpuguard::stacks {

std::span<const PythonLayout> PythonLayouts() {
  // Each row is printed by tests/preload/stacks/python_layout.c, and tested against it.
  // clang-format off
  static constexpr PythonLayout kLayouts[] = {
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
  static_assert(std::span(kLayouts).front().minor == kOldestPython &&
                std::span(kLayouts).back().minor == kNewestPython);
  return kLayouts;
}

}  // namespace gpuguard::stacks
