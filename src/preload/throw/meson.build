# Not 'unwind', which -lunwind could mistake for the library of that name.
unwind_lib = static_library('host_exceptions',
  'catcher.cpp', 'decode_aarch64.cpp', 'decode_x86_64.cpp', 'divert.cpp', 'effects_aarch64.cpp',
  'effects_x86_64.cpp', 'flow_state.cpp', 'frame_entry.cpp', 'frames.cpp', 'host_runtime.cpp',
  'landing_pad.cpp', 'language.cpp', 'lsda.cpp', 'module.cpp', 'pointer_flow.cpp',
  'result_use.cpp', 'throw.cpp', 'type_info.cpp',
  include_directories: includes, link_with: base_lib, dependencies: system_deps,
  cpp_args: product_args, gnu_symbol_visibility: 'inlineshidden')
