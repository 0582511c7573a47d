project('gpuguard', 'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['cpp_std=c++20', 'buildtype=debugoptimized', 'warning_level=2'])

cpp = meson.get_compiler('cpp')
includes = include_directories('.', 'src', 'src/include')
system_deps = [dependency('threads'), cpp.find_library('dl', required: false)]

library_dir = get_option('prefix') / get_option('libdir')
command_dir = get_option('prefix') / get_option('bindir')
include_dir = get_option('prefix') / get_option('includedir')
third_party_args = []
third_party_library_dirs = []
for_pip = get_option('python_package')
if for_pip
  subdir('src/python')
endif

# Line tables name a frame of ours. Full debug information would take a third of the build's time;
# -Dbuildtype=debug has it.
product_args = get_option('buildtype') == 'debugoptimized' ? ['-g1'] : []
# A vector load of fields that have just been stored one by one stalls the processor, and x86's
# string instructions take longer to start than memset takes to clear a call's description.
hot_path_args = product_args + cpp.get_supported_arguments(
  '-fno-tree-slp-vectorize', '-mstringop-strategy=libcall')

subdir('src/base')
subdir('src/log')
subdir('src/model')
subdir('src/analysis/symbols')
subdir('src/analysis/coredump')
subdir('src/analysis/diagnose')
subdir('src/analysis/render')
subdir('src/preload')
subdir('src/relink')
subdir('hooks')

# The two products are declared here, so that they land at the top of the build folder.
preload = shared_library('gpuguard',
  link_whole: [hooks_lib, preload_lib],
  link_args: ['-static-libstdc++', '-static-libgcc', '-Wl,--gc-sections', '-Wl,-z,now',
              '-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions', '-Wl,--exclude-libs,libstdc++.a:libgcc_eh.a:libgcc.a',
              # Only the unused long double part of std::to_chars calls these. Renamed, they do not
              # make every process load libm; if they were used after all, the link would fail.
              '-Wl,--wrap=fegetround,--wrap=fesetround',
              '-Wl,--version-script=' + meson.current_source_dir() / 'hooks/exports.map'],
  link_depends: 'hooks/exports.map',
  dependencies: system_deps,
  install: true, install_dir: library_dir)

install_subdir('src/include/gpuguard', install_dir: include_dir)
if not for_pip
  import('pkgconfig').generate(name: 'gpuguard',
    description: 'The black box for GPU programs; the header needs no linking',
    variables: {'preload': '${prefix}' / get_option('libdir') / 'libgpuguard.so'})
endif

if get_option('cli')
  subdir('src/cli')
  # It lies beside the preload, where the self-test looks for it.
  selftest_catcher = shared_module('gpuguard_selftest', 'src/cli/selftest/catcher.cpp', name_prefix: '',
    include_directories: includes, install: true, install_dir: library_dir)
  cli = executable('gpuguard', cli_sources, cpp_args: cli_args,
    include_directories: includes, link_with: cli_libs, dependencies: cli_deps,
    link_depends: selftest_catcher,
    # The demangler is patched at link time; see src/base/demangle.cpp.
    link_args: ['-static-libstdc++', '-static-libgcc'],
    install: true, install_dir: command_dir)
endif

if get_option('simulator') or get_option('tests')
  subdir('tests/sim')
endif
if get_option('tests')
  subdir('tests')
elif get_option('libfuzzer')
  subdir('tests/fuzz')
elif get_option('loader_hosts')
  subdir('tests/preload/loader/hosts')
endif
