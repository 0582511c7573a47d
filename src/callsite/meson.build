callsite_lib = static_library('callsite',
  'build_id.cpp', 'bundled.cpp', 'frame_rule.cpp', 'imports.cpp', 'loader.cpp',
  'modules.cpp', 'native.cpp', 'private_libunwind.cpp', 'python.cpp', 'python_interpreter.cpp',
  'python_layout.cpp', 'python_objects.cpp', 'stack_memory.cpp',
  include_directories: includes, link_with: [support_lib, unwind_lib], dependencies: system_deps,
  cpp_args: product_args, gnu_symbol_visibility: 'inlineshidden')
