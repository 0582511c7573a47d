host_options = ['optimization=0', 'b_sanitize=none']
host_deps = [sim_cudart13, system_deps]

harmless_hosts = [
  shared_module('bad_storage', 'bad_storage.c', name_prefix: '', override_options: host_options),
  executable('needs_newer_libstdcxx', 'hosts/needs_newer_libstdcxx.c', dependencies: system_deps,
    override_options: host_options),
  executable('probes_for_cuda', 'hosts/probes_for_cuda.cpp', dependencies: system_deps,
    override_options: host_options),
  executable('never_initialises', 'hosts/never_initialises.cpp', dependencies: sim_driver,
    override_options: host_options),
  executable('outside_main', 'hosts/outside_main.cpp', dependencies: host_deps,
    link_with: shared_library('outside_main', 'hosts/outside_main_library.cpp',
      dependencies: host_deps, override_options: host_options),
    override_options: host_options),
  executable('works_with_asan', 'hosts/works.cpp', dependencies: host_deps,
    cpp_args: '-fsanitize=address', link_args: '-fsanitize=address',
    override_options: host_options),
]
foreach name : [
  'calls_in_fork_handlers', 'calls_in_signal_handler', 'captures_a_graph', 'child_makes_calls',
  'dies_before_its_child', 'ends_threads', 'forks_among_threads', 'forks_in_signal_handler',
  'frees_unseen_pointers', 'handles_segv', 'loses_stderr', 'reads_results', 'reuses_descriptors',
  'runs_commands', 'shows_its_state', 'starves_the_preload', 'threads_at_exit', 'tiny_stack',
  'works', 'awkward_stderr', 'forks_amid_registration', 'large_kernel',
]
  harmless_hosts += executable(name, 'hosts' / name + '.cpp', dependencies: host_deps,
    override_options: host_options)
endforeach

harmless_test = executable('harmless_test', 'harmless_test.cpp', 'sizes_test.cpp',
  'stderr_test.cpp', dependencies: guarded)
alias_target('harmless', harmless_test, harmless_hosts)

test('harmless', harmless_test, args: '--gtest_filter=-Downloaded*',
  depends: [harmless_hosts, sim_libs], timeout: 600)
test('conda', harmless_test, args: '--gtest_filter=Downloaded*',
  depends: [harmless_hosts, sim_libs], suite: 'all')
