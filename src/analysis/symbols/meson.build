# Only libdw's headers are needed here: the library is loaded when a report wants it.
cpp.has_header('elfutils/libdw.h', args: third_party_args, required: true)

symbols_lib = static_library('symbols',
  'debug_files.cpp',
  'debug_info.cpp',
  'dwarf_names.cpp',
  'ownership.cpp',
  'paths.cpp',
  'private_libdw.cpp',
  'symbolizer.cpp',
  'telling_frames.cpp',
  include_directories: includes, link_with: base_lib, dependencies: system_deps,
  cpp_args: product_args, gnu_symbol_visibility: 'inlineshidden')
