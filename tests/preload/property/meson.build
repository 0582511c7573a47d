host = executable('host', 'host.cpp', dependencies: [sim_cudart13, sim_model])
# Beneath a static runtime, gpuguard sees the driver's calls.
host_static = executable('host_static', objects: host.extract_all_objects(recursive: false),
  dependencies: [sim_cudart13_static, sim_model])

test('property', executable('property_test', 'property_test.cpp', dependencies: test_support),
  timeout: 600)

blind_spots = executable('blind_spots', 'blind_spots.cpp', dependencies: [sim_cudart13, sim_driver])
optix = shared_library('nvoptix', 'optix.c', soversion: '1', override_options: 'b_sanitize=none')
nests = []
foreach name, flags : {'nests': ['-DNESTS'], 'separate': []}
  nests += custom_target(name, input: 'nests.cu', output: name,
    command: [cuda_roots['13'] / 'bin/nvcc', '-rdc=true', '-cudart=shared', flags, '@INPUT@',
      '-o', '@OUTPUT@'],
    build_by_default: true)
endforeach
hip_orders = custom_target('hip_orders', input: 'orders.hip', output: ['orders', 'orders.twin'],
  kwargs: hip_program)
test('certainty', executable('certainty_test', 'certainty_test.cpp', dependencies: guarded),
  depends: [host, host_static, blind_spots, optix, nests, hip_orders], timeout: 600)

# For tests/cli/test_races.py.
executable('random_races', 'random_races.cpp', include_directories: includes,
  dependencies: [sim_cudart13, system_deps], cpp_args: '-O0')
