cli_args = product_args + ['-DGPUGUARD_VERSION="@0@"'.format(meson.project_version())]
subdir('selftest')

configure_file(input: 'layout.h.in', output: 'layout.h', configuration: {
  'command_dir': command_dir,
  'library_dir': library_dir,
  'include_dir': include_dir,
  'source_include_dir': for_pip ? '' : meson.project_source_root() / 'src/include',
})

cli_sources = files(
  'commands/colour.cpp',
  'commands/doctor/doctor.cpp',
  'commands/doctor/program.cpp',
  'commands/dumps.cpp',
  'commands/event_filter.cpp',
  'commands/events.cpp',
  'commands/export.cpp',
  'commands/list.cpp',
  'commands/logs.cpp',
  'commands/memory.cpp',
  'commands/open_waits.cpp',
  'commands/output_file.cpp',
  'commands/progress_line.cpp',
  'commands/read_limits.cpp',
  'commands/repeats.cpp',
  'commands/report.cpp',
  'commands/set/assignments.cpp',
  'commands/set/live_log.cpp',
  'commands/set/processes.cpp',
  'commands/set/set.cpp',
  'commands/set/targets.cpp',
  'commands/triage.cpp',
  'installation.cpp',
  'main.cpp',
  'run/flags.cpp',
  'run/job_verdict.cpp',
  'run/log_saver.cpp',
  'run/restarts.cpp',
  'run/run.cpp',
  'run/signal_relay.cpp',
  'run/supervisor.cpp',
  'subprocess.cpp',
  'suggestion.cpp',
) + report_json_sources + report_view_sources + triage_sources
cli_libs = [selftest_lib, render_lib, log_files_lib]
cli_deps = [dependency('CLI11'), dependency('nlohmann_json'), system_deps]
