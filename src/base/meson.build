# Its demangler takes names of any length. Cross toolchains and conda lack it.
iberty = cpp.find_library('iberty', static: true, dirs: third_party_library_dirs, required: false)
if iberty.found()
  iberty = declare_dependency(dependencies: iberty, compile_args: '-DGPUGUARD_HAS_LIBIBERTY',
    link_args: '-Wl,--exclude-libs,libiberty.a')
else
  warning('libiberty.a is missing, so names of over 1,024 bytes will stay mangled')
endif

base_lib = static_library('base',
  'build_id.cpp',
  'bundled.cpp',
  'check_settings.cpp',
  'clock.cpp',
  'demangle.cpp',
  'descriptor.cpp',
  'dl_error.cpp',
  'dynamic_section.cpp',
  'elf_file.cpp',
  'forks.cpp',
  'function_name.cpp',
  'imports.cpp',
  'large_stack.cpp',
  'loader.cpp',
  'loader_state.cpp',
  'mappings.cpp',
  'modules.cpp',
  'own_stack.cpp',
  'plain_path.cpp',
  'selector.cpp',
  'settings.cpp',
  'spin_lock.cpp',
  'standard_error.cpp',
  'status.cpp',
  'symbol_table.cpp',
  'text.cpp',
  'values.cpp',
  include_directories: includes, dependencies: [system_deps, iberty],
  cpp_args: product_args, gnu_symbol_visibility: 'inlineshidden')
