callsite_lib = static_library('callsite',
  'build_id.cpp', 'bundled.cpp', 'dynamic.cpp', 'imports.cpp', 'loader.cpp', 'modules.cpp',
  'native.cpp', 'private_libunwind.cpp', 'python.cpp', 'python_interpreter.cpp', 'python_layout.cpp',
  'python_objects.cpp',
  include_directories: includes, link_with: support_lib, dependencies: system_deps,
  gnu_symbol_visibility: 'inlineshidden')
