support_lib = static_library('support', 'clock.cpp', 'descriptor.cpp', 'dl_error.cpp',
  'dynamic_section.cpp', 'forks.cpp', 'own_stack.cpp', 'plain_path.cpp', 'spin_lock.cpp',
  'text.cpp',
  include_directories: includes, dependencies: system_deps,
  cpp_args: product_args, gnu_symbol_visibility: 'inlineshidden')
