coredump_lib = static_library('coredump',
  'cubin.cpp',
  'dump.cpp',
  'elf_image.cpp',
  'line_table.cpp',
  'salvage.cpp',
  include_directories: includes, link_with: base_lib,
  cpp_args: product_args, gnu_symbol_visibility: 'inlineshidden')
