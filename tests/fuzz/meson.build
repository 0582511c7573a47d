# Built by scripts/fuzz with libFuzzer, and by scripts/test --all with a seeded stand-in for it.
if get_option('libfuzzer')
  fuzz_driver = declare_dependency(link_args: ['-fsanitize=fuzzer', '-latomic'])
else
  fuzz_driver = declare_dependency(link_whole: static_library('seeded_main', 'seeded_main.cpp',
    include_directories: includes, build_by_default: false))
endif

foreach name, parts : {
  'code_objects': [files('../../hooks/hip/code_object.cpp'), []],
  'core_dumps': [[], coredump_lib],
  'exception_tables': [[], unwind_lib],
  'line_tables': [[], stacks_lib],
  'log_reader': [report_json_sources, [render_lib, log_files_lib]],
  'settings': [[], preload_lib],
}
  executable('fuzz_' + name, name + '.cpp', parts[0], link_with: [parts[1], base_lib],
    include_directories: includes, link_args: '-static-libstdc++', build_by_default: false,
    dependencies: [fuzz_driver, system_deps, dependency('nlohmann_json')])
endforeach
