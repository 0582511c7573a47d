# A sanitizer's runtime breaks the preload's rules, and cannot be loaded into the vendors' programs.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

abi_lib = static_library('abi', 'binaries.cpp', 'rows.cpp', dependencies: test_support)

# --default-symver gives its exports the default version that its soname names.
careless_preload = shared_module('careless_preload', 'careless_preload.cpp',
  build_rpath: '/careless', link_args: ['-Wl,--default-symver', '-Wl,-soname,libcudart.so.12'])
test('preload', executable('preload_test', 'preload_test.cpp',
    link_with: abi_lib, dependencies: test_support),
  depends: [preload, careless_preload], timeout: 300)

# libclang has no pkg-config file. It lies beside the compiler's own files, in PREFIX/lib/clang/N.
clang_files = run_command('clang', '-print-resource-dir', check: true).stdout().strip()
libclang = declare_dependency(
  compile_args: ['-isystem', clang_files / '../../../include'],
  dependencies: cpp.find_library('clang', dirs: clang_files / '../..'))

test('headers', executable('headers_test',
    'compare.cpp', 'constants_test.cpp', 'coverage_test.cpp', 'declarations.cpp', 'releases.cpp',
    'signatures_test.cpp',
    link_with: [abi_lib, diagnose_lib], dependencies: [test_support, libclang, cuda_headers['13']]),
  timeout: 300, suite: 'all')

library_fixtures = [
  executable('probe', 'probe.cpp', dependencies: system_deps),
  shared_module('future_driver', 'future_driver.cpp'),
  static_library('runtime_host', 'runtime_host.cpp'),
]
test('libraries', executable('libraries_test',
    'libraries_test.cpp', 'lookup_test.cpp', 'paired_run.cpp',
    link_with: abi_lib, dependencies: [test_support, dependency('nlohmann_json')]),
  depends: [preload, cli, library_fixtures, have_hsa ? [sim_hsa_lib] : []],
  timeout: 600, suite: 'all')
