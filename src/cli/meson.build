subdir('selftest')

configure_file(input: 'layout.h.in', output: 'layout.h', configuration: {
  'command_dir': command_dir,
  'library_dir': library_dir,
  'include_dir': include_dir,
  'source_include_dir': for_pip ? '' : meson.project_source_root() / 'src/include',
  'relink_flags': relink_flags,
})

cli_sources = files('assignments.cpp', 'budget.cpp', 'colour.cpp', 'doctor.cpp', 'event_filter.cpp',
  'events.cpp', 'export.cpp', 'installation.cpp', 'job_verdict.cpp', 'list.cpp', 'logs.cpp',
  'log_saver.cpp', 'mailbox.cpp', 'main.cpp', 'memory.cpp', 'output_file.cpp', 'processes.cpp',
  'program.cpp', 'progress_line.cpp', 'report.cpp', 'run.cpp', 'run_flags.cpp', 'selftest.cpp',
  'set.cpp', 'signal_witness.cpp', 'subprocess.cpp', 'supervisor.cpp', 'targets.cpp',
  'signal_relay.cpp', 'visit_log.cpp', 'young_waits.cpp') + report_json_sources + report_view_sources
cli_libs = [selftest_lib, render_lib, stacks_lib]
cli_deps = [dependency('CLI11'), dependency('nlohmann_json'), system_deps]
