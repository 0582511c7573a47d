bench = {'include_directories': includes, 'build_by_default': false}
instant_gpu = [
  shared_library('cuda', 'instant_driver.cpp', soversion: '1', kwargs: bench),
  shared_library('cudart', 'instant_runtime.cpp', soversion: '13', kwargs: bench,
    link_args: '-Wl,--default-symver'),
]

bench_hosts = [shared_module('plugin', 'plugin.cpp', kwargs: bench)]
foreach name : ['churn', 'priorities', 'requests']
  bench_hosts += executable(name, name + '.cpp', link_with: instant_gpu, kwargs: bench,
    dependencies: system_deps)
endforeach

alias_target('bench', [
  bench_hosts,
  executable('calls', 'calls.cpp', link_with: instant_gpu, kwargs: bench,
    dependencies: [dependency('benchmark'), system_deps]),
  shared_module('forward', 'baseline.cpp', cpp_args: '-fno-exceptions', kwargs: bench,
    link_args: '-static-libstdc++'),
  shared_module('floor', 'baseline.cpp', cpp_args: '-DFLOOR', kwargs: bench),
  shared_module('backtrace', 'baseline.cpp', cpp_args: '-DBACKTRACE', kwargs: bench,
    # Behind libgcc, whose unwinder it would otherwise replace.
    link_args: ['-Wl,--no-as-needed', '-lgcc_s', '-lunwind']),
])
