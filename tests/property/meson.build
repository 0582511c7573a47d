host = executable('host', 'host.cpp', dependencies: [sim_cudart13, sim_model])
# Beneath a static runtime, gpuguard sees the driver's calls.
executable('host_static', objects: host.extract_all_objects(recursive: false),
  dependencies: [sim_cudart13_static, sim_model])

test('property', executable('property_test', 'property_test.cpp', dependencies: test_support),
  timeout: 600)
