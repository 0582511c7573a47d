cli_sources = files('events.cpp', 'list.cpp', 'logs.cpp', 'main.cpp', 'memory.cpp', 'progress_line.cpp', 'report.cpp',
  'young_waits.cpp') + report_json_sources
cli_sources += files('assignments.cpp', 'mailbox.cpp', 'processes.cpp', 'set.cpp', 'targets.cpp')
cli_sources += files('colour.cpp', 'event_filter.cpp', 'export.cpp', 'output_file.cpp')
cli_sources += report_view_sources
cli_sources += files('doctor.cpp', 'installation.cpp', 'job_verdict.cpp', 'program.cpp', 'run.cpp',
  'run_flags.cpp', 'signal_witness.cpp', 'subprocess.cpp', 'supervisor.cpp')
configure_file(input: 'layout.h.in', output: 'layout.h', configuration: {
  'command_dir': command_dir,
  'library_dir': library_dir,
  'include_dir': include_dir,
  'source_include_dir': for_pip ? '' : meson.project_source_root() / 'src/include',
  'relink_flags': relink_flags,
})
cli_sources += files('budget.cpp', 'selftest.cpp', 'visit_log.cpp')
cli_libs = [selftest_lib, guard_lib, report_lib]
cli_deps = [dependency('CLI11'), dependency('nlohmann_json'), system_deps]
