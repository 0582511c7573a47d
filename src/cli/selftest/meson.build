fs = import('fs')
configure_file(input: 'kernel_text.h.in', output: 'kernel_text.h',
  configuration: {'PTX': fs.read('kernels.ptx'), 'HIP': fs.read('kernels.hip')})

selftest_sources = files(
  'catalogue.cpp',
  'child.cpp',
  'cost_checks.cpp',
  'evidence.cpp',
  'failed_allocation.cpp',
  'fault_checks.cpp',
  'gate.cpp',
  'gpu.cpp',
  'graph_checks.cpp',
  'hip_compiler.cpp',
  'library.cpp',
  'marker_checks.cpp',
  'memory_checks.cpp',
  'order_checks.cpp',
  'output.cpp',
  'recording_checks.cpp',
  'runner.cpp',
  'runtime_checks.cpp',
  'selftest.cpp',
)
# As one file, it compiles several times faster.
selftest_lib = static_library('selftest', selftest_sources,
  include_directories: includes, link_with: [render_lib, log_files_lib], cpp_args: cli_args,
  dependencies: [dependency('nlohmann_json'), system_deps],
  override_options: ['optimization=1', 'unity=on', 'unity_size=64'])
