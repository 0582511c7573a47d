sim_driver_stream_sources = files('copy_calls.cpp', 'stream_calls.cpp', 'work_calls.cpp')
sim_driver_sources = sim_driver_stream_sources + files('array.cpp', 'call.cpp', 'capture.cpp',
  'context.cpp', 'coredump.cpp',
  'device.cpp', 'edges.cpp', 'event.cpp', 'executable.cpp', 'fault.cpp',
  'function.cpp', 'graph.cpp', 'green.cpp', 'image.cpp', 'ipc.cpp', 'lookup.cpp', 'memory.cpp',
  'module.cpp', 'nodes.cpp', 'plan.cpp', 'pool.cpp', 'stream.cpp', 'transfer.cpp', 'value.cpp',
  'virtual_memory.cpp')
