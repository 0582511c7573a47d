# Every library that scripts/simulate puts in a program's way is built in this folder.
sim_lib_dir = meson.current_build_dir()

# Compiling a target as one file is several times faster.
whole = sim_options + ['unity=on', 'unity_size=64']
per_thread = '-DCUDA_API_PER_THREAD_DEFAULT_STREAM'
# As in NVIDIA's libraries, a preload cannot change what a library's own names mean to it.
exports = '-Wl,-Bsymbolic,--version-script=' + sim_source_dir / '@0@'

sim_redirect_lib = shared_library('simgpu_redirect', '../redirect.cpp',
  cpp_args: ['-DSIM_LIB_DIR="@0@"'.format(sim_lib_dir), '-fno-builtin', '-fno-stack-protector'],
  link_args: '-nostdlib', override_options: ['b_sanitize=none', 'b_coverage=false'])

# The kernels of gpuguard selftest, which stand in for its PTX too.
sim_selftest_twin = custom_target(input: '../../../src/cli/selftest/kernels.hip',
  output: 'selftest.twin', depend_files: twin_files, build_by_default: true,
  command: [find_program('../twin/build.py'), '@INPUT@', '@OUTPUT@',
    '-D__builtin_trap=__trap', '-D__builtin_amdgcn_s_sleep=__nanosleep'])

sim_model_lib = shared_library('simgpu', sim_model_sources,
  cpp_args: '-DSIM_LIB_DIR="@0@"'.format(sim_lib_dir),
  include_directories: includes, dependencies: system_deps, override_options: sim_options,
  link_args: '-Wl,-z,nodelete')
sim_model = declare_dependency(link_with: sim_model_lib, include_directories: includes,
  dependencies: system_deps)

if have_hsa
  sim_hsa_lib = shared_library('hsa-runtime64', sim_hsa_sources, soversion: '1',
    dependencies: sim_model, override_options: sim_options,
    link_args: '-Wl,--version-script=' + sim_hsa_exports, link_depends: sim_hsa_exports)
endif

driver_tables = custom_target(output: 'driver_tables.cpp',
  command: [sim_generate, 'driver', cuda_roots['13'], '@OUTPUT@'])
sim_driver_lib = shared_library('cuda', sim_driver_sources, driver_tables, soversion: '1',
  cpp_args: '-U_FORTIFY_SOURCE',  # NVIDIA's imports plain vfprintf.
  link_whole: static_library('driver_per_thread', sim_driver_stream_sources, cpp_args: per_thread,
    dependencies: cuda_headers['13'], override_options: whole),
  dependencies: [sim_model, cuda_headers['13']], override_options: sim_options,
  link_args: [exports.format('driver/exports.map'), '-Wl,-z,nodelete'])

shared_library('cudadebugger', '../driver/debugger.cpp', soversion: '1',
  override_options: 'b_sanitize=none')

sim_cudart_libs = {}
sim_cudart_static_libs = {}
foreach major, root : cuda_roots
  headers = cuda_headers[major]
  errors = custom_target(output: 'errors' + major + '.cpp',
    command: [sim_generate, 'errors', root, '@OUTPUT@'])
  missing = custom_target(output: 'missing' + major + '.cpp',
    command: [sim_generate, 'exports', root / 'lib/libcudart.so', '@OUTPUT@'])
  shared = {
    'dependencies': [headers, system_deps],
    'link_args': exports.format('runtime/exports' + major + '.map'),
    'link_whole': static_library('runtime_per_thread' + major, sim_runtime_stream_sources,
      cpp_args: per_thread, dependencies: headers, override_options: whole),
    'override_options': sim_options,
  }
  # Two targets cannot share a name, and so the older runtime spells its version as a suffix.
  naming = major == '13' ? {'soversion': major} : {'name_suffix': major}
  sim_cudart_libs += {major: shared_library(major == '13' ? 'cudart' : 'cudart.so',
    sim_runtime_sources, errors, missing, kwargs: shared + naming)}

  # nvcc links the archive into programs that have no sanitizer's library.
  hidden = {
    'dependencies': headers,
    'gnu_symbol_visibility': 'hidden',
    'override_options': whole + ['b_sanitize=none'],
  }
  sim_cudart_static_libs += {major: static_library(
    major == '13' ? 'cudart_static' : 'cudart_static' + major, sim_runtime_sources, errors,
    link_whole: static_library('static_per_thread' + major, sim_runtime_stream_sources,
      cpp_args: per_thread, kwargs: hidden),
    kwargs: hidden)}
endforeach

sim_blas_libs = []
sim_blas13_libs = []
foreach name, source : {'cublas': '../blas/blas.cpp', 'cublasLt': '../blas/blas_lt.cpp'}
  missing = custom_target(input: '../blas' / name + '.txt', output: name + '_missing.cpp',
    command: [sim_generate, 'names', '@INPUT@', '@OUTPUT@'])
  sim_blas_libs += shared_library(name, source, missing, soversion: '12',
    link_with: sim_cudart_static_libs['12'], dependencies: [cuda_headers['12'], system_deps],
    link_args: exports.format('blas' / name + '.map'), override_options: sim_options)
  sim_blas13_libs += shared_library(name + '.so', source, missing, name_suffix: '13',
    link_with: sim_cudart_static_libs['13'], dependencies: [cuda_headers['13'], system_deps],
    link_args: exports.format('blas' / name + '13.map'), override_options: sim_options)
endforeach
