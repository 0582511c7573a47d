# Only libdw's headers are needed here: the library is loaded when a report wants it.
cpp.has_header('elfutils/libdw.h', args: third_party_args, required: true)

symbols_lib = static_library('symbols',
  'debug_files.cpp', 'debug_info.cpp', 'demangle.cpp', 'dwarf_names.cpp', 'elf_file.cpp',
  'function_name.cpp', 'ownership.cpp', 'paths.cpp', 'private_libdw.cpp', 'symbol_table.cpp',
  'symbolizer.cpp',
  include_directories: includes, link_with: [callsite_lib, support_lib], dependencies: system_deps,
  cpp_args: product_args, gnu_symbol_visibility: 'inlineshidden')
