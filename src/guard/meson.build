# Header-only, whatever the system's package was built for.
spdlog = dependency('spdlog').partial_dependency(includes: true, compile_args: true)
spdlog = declare_dependency(dependencies: spdlog,
  compile_args: ['-USPDLOG_COMPILED_LIB', '-USPDLOG_SHARED_LIB', '-UFMT_SHARED', '-DFMT_HEADER_ONLY'])

guard_lib = static_library('guard',
  'bypasses.cpp', 'engine.cpp', 'fault.cpp', 'kernel_names.cpp', 'kernel_table.cpp',
  'large_stack.cpp',
  'ledger.cpp', 'oom.cpp', 'oom_raise.cpp', 'oom_rule.cpp', 'output.cpp', 'process.cpp',
  'progress.cpp', 'recorder.cpp', 'selector.cpp', 'session.cpp', 'settings.cpp', 'site_table.cpp',
  'sync.cpp', 'trace.cpp', 'values.cpp',
  include_directories: includes, link_with: [report_lib, callsite_lib, unwind_lib],
  dependencies: spdlog,
  gnu_symbol_visibility: 'inlineshidden')
