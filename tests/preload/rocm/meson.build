rocm_faults = custom_target('rocm_faults', input: 'faults.hip', output: ['faults', 'faults.twin'],
  kwargs: hip_program)
hip7 = shared_module('hip7', 'hip7.c', link_with: sim_hsa_lib, override_options: 'b_sanitize=none')

test('rocm', executable('rocm_test',
  'code_object_test.cpp',
  'faults_test.cpp',
  '../../../hooks/hip/code_object.cpp',
  dependencies: guarded), depends: [hsa_module, rocm_faults, hip7], timeout: 900)
