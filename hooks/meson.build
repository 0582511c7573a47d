hooks_lib = static_library('hooks',
  'bypass.cpp', 'cuda_driver.cpp', 'cuda_gpu.cpp', 'cuda_runtime.cpp', 'describer.cpp', 'hip.cpp',
  'hip_gpu.cpp', 'library.cpp', 'loader.cpp', 'lookup.cpp', 'provider.cpp', 'relinked.cpp',
  'scope.cpp', 'stream_query.cpp',
  include_directories: includes,
  gnu_symbol_visibility: 'inlineshidden')
