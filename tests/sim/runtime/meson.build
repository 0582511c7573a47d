sim_runtime_stream_sources = files('copy_calls.cpp', 'stream_calls.cpp')
sim_runtime_sources = sim_runtime_stream_sources + files('device.cpp', 'function.cpp', 'graph.cpp',
  'instance.cpp', 'memory.cpp', 'objects.cpp', 'registry.cpp')
