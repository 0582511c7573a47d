report_lib = static_library('report',
  'advice.cpp', 'event_text.cpp', 'kernel_name.cpp', 'ownership.cpp', 'sites.cpp',
  'suspect_list.cpp', 'text.cpp',
  include_directories: includes, link_with: [diagnose_lib, symbols_lib],
  gnu_symbol_visibility: 'inlineshidden')

# For the command only.
report_json_sources = files('json.cpp')
