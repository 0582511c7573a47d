diagnose_lib = static_library('diagnose',
  'diagnose.cpp',
  'errors.cpp',
  include_directories: includes, link_with: [log_lib],
  gnu_symbol_visibility: 'inlineshidden')
