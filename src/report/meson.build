report_lib = static_library('report',
  'advice.cpp',
  'alarm_text.cpp',
  'argument_text.cpp',
  'event_text.cpp',
  'fault_text.cpp',
  'hang_text.cpp',
  'kernel_name.cpp',
  'leak_text.cpp',
  'memory_text.cpp',
  'oom_text.cpp',
  'ownership.cpp',
  'page.cpp',
  'settling.cpp',
  'sites.cpp',
  'suspect_list.cpp',
  'text.cpp',
  include_directories: includes, link_with: [diagnose_lib, symbols_lib],
  gnu_symbol_visibility: 'inlineshidden')

# For the command only.
report_json_sources = files(
  'fault_json.cpp',
  'hang_json.cpp',
  'json.cpp',
  'memory_json.cpp',
  'oom_json.cpp',
)
