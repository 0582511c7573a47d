sim_model_sources = files('diagnostics.cpp', 'executor.cpp', 'kernel.cpp', 'memory.cpp',
  'options.cpp', 'pace.cpp', 'queue.cpp', 'twins.cpp')
