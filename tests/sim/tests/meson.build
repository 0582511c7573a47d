programs = [
  custom_target(input: 'kernels.cu', output: ['kernels', 'kernels.twin'], kwargs: sim_cuda_program),
  custom_target(input: 'kernels.cu', output: ['kernels_static', 'kernels_static.twin'],
    kwargs: sim_cuda_static_program),
]

sim_test = executable('sim_test', 'capture_test.cpp', 'graph_test.cpp', 'loading_test.cpp',
  'memory_test.cpp', 'program_test.cpp', 'stream_test.cpp',
  dependencies: [test_support, sim_driver, sim_cudart13],
  override_options: ['unity=on', 'unity_size=64'])

test('simulator', find_program('../../../scripts/simulate'),
  args: ['--fault', 'faulty', '--', sim_test], env: {'BUILD_DIR': meson.project_build_root()},
  depends: [programs, sim_libs], timeout: 120)
