render_lib = static_library('render',
  'advice.cpp',
  'alarm_text.cpp',
  'argument_text.cpp',
  'check_text.cpp',
  'document.cpp',
  'event_text.cpp',
  'fault_json.cpp',
  'fault_text.cpp',
  'finding_json.cpp',
  'gpu_text.cpp',
  'hang_text.cpp',
  'job_text.cpp',
  'json.cpp',
  'live_text.cpp',
  'member_text.cpp',
  'memory_json.cpp',
  'memory_text.cpp',
  'misuse_text.cpp',
  'one_line.cpp',
  'oom_text.cpp',
  'rerun.cpp',
  'sites.cpp',
  'suspect_list.cpp',
  'text.cpp',
  include_directories: includes, link_with: [diagnose_lib, symbols_lib],
  dependencies: dependency('nlohmann_json'),
  cpp_args: product_args, gnu_symbol_visibility: 'inlineshidden')

# For the command only.
report_json_sources = files(
  'dump_report.cpp',
  'job_json.cpp',
  'process_json.cpp',
  'process_text.cpp',
)
report_view_sources = files(
  'call_roles.cpp',
  'label_spans.cpp',
  'trace.cpp',
  'triage_json.cpp',
  'triage_text.cpp',
)
subdir('html')
