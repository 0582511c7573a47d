# Only libdw's headers are needed here: the library is loaded when a report wants it.
cpp.has_header('elfutils/libdw.h', args: third_party_args, required: true)

# Its demangler takes names of any length. Cross toolchains and conda lack it.
iberty = cpp.find_library('iberty', static: true, dirs: third_party_library_dirs, required: false)
if iberty.found()
  iberty = declare_dependency(dependencies: iberty, compile_args: '-DGPUGUARD_HAS_LIBIBERTY',
    link_args: '-Wl,--exclude-libs,libiberty.a')
else
  warning('libiberty.a is missing, so names of over 1,024 bytes will stay mangled')
endif

symbols_lib = static_library('symbols',
  'debug_files.cpp', 'debug_info.cpp', 'demangle.cpp', 'dwarf_names.cpp', 'elf_file.cpp',
  'function_name.cpp', 'ownership.cpp', 'paths.cpp', 'private_libdw.cpp', 'symbol_table.cpp',
  'symbolizer.cpp',
  include_directories: includes, link_with: [callsite_lib, support_lib],
  dependencies: [system_deps, iberty],
  cpp_args: product_args, gnu_symbol_visibility: 'inlineshidden')
