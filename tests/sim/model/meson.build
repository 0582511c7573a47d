sim_model_sources = files('diagnostics.cpp', 'executor.cpp', 'kernel.cpp', 'kernel_driver.cpp',
  'memory.cpp', 'options.cpp', 'pace.cpp', 'queue.cpp', 'twins.cpp')
