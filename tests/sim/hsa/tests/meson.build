hsa_client = custom_target('hsa_client', input: 'client.hip', output: ['client', 'client.twin'],
  kwargs: hip_program)
hsa_module = custom_target('hsa_module', input: 'module.hip', output: 'module.hsaco',
  command: [hipcc, '--offload-arch=gfx1030', '--genco', '@INPUT@', '-o', '@OUTPUT@'],
  env: {'HIP_PLATFORM': 'amd'}, build_by_default: true)

test('sim_hsa', executable('sim_hsa_test', 'hsa_test.cpp', dependencies: guarded),
  depends: [sim_hsa_lib, hsa_client, hsa_module], timeout: 300)
