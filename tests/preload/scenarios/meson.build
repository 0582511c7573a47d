scenario_files = files('gpu.h', '../../../src/include/gpuguard/gpuguard.h')
cuda_scenario = {'depend_files': sim_cuda_program['depend_files'] + scenario_files}

solver = shared_library('solver', 'solver_library.c', override_options: 'b_sanitize=none')
shared_module('logs_are_on_nfs', 'logs_are_on_nfs.c', name_prefix: '',
  override_options: 'b_sanitize=none')
shared_module('hip7', 'hip7.c', name_prefix: '', override_options: 'b_sanitize=none',
  link_args: '-Wl,-Bsymbolic')
executable('by_name', 'by_name.cpp', include_directories: includes,
  dependencies: [sim_driver, system_deps])
executable('ends', 'ends.cpp', include_directories: includes,
  dependencies: [sim_cudart13, sim_driver, system_deps], override_options: 'b_sanitize=none',
  link_args: '-Wl,-z,now')
executable('shares_memory', 'shares_memory.cpp', dependencies: sim_cudart13)
executable('kills_writers', 'kills_writers.cpp', include_directories: includes,
  link_with: [diagnose_lib, log_files_lib], dependencies: [sim_cudart13, system_deps], cpp_args: '-O0')
executable('random_allocations', 'random_allocations.cpp',
  dependencies: [sim_cudart13, sim_driver, system_deps])
foreach name, runtime : {'12': sim_cudart12, '13': sim_cudart13, 'static': sim_cudart13_static}
  executable('runtime_variants_' + name, 'runtime_variants.cpp', dependencies: runtime)
  executable('runtime_variants_' + name + '_per_thread', 'runtime_variants.cpp',
    dependencies: runtime, cpp_args: '-DCUDA_API_PER_THREAD_DEFAULT_STREAM')
endforeach
custom_target('hip_variants', input: 'hip_variants.hip',
  output: ['hip_variants', 'hip_variants.twin'], kwargs: hip_program)

# NAME.cu becomes NAME_cuda, NAME_static or NAME_hip.
builds = {
  'after_failure.cu': ['hip'],
  'allocation_fails.cu': ['cuda', 'static', 'hip'],
  'assert_before_cublas.cu': ['cuda'],
  'captures.cu': ['cuda', 'hip'],
  'checked.cu': ['cuda', 'static', 'hip'],
  'every_kind.cu': ['cuda', 'hip'],
  'gpu_reports.cu': ['cuda', 'static'],
  'graphs.cu': ['cuda', 'static', 'hip'],
  'holds_memory.cu': ['cuda', 'hip'],
  'long_runs.cu': ['cuda'],
  'many_threads.cu': ['cuda'],
  'mistakes.cu': ['cuda', 'static', 'hip'],
  'never_finishes.cu': ['cuda', 'hip'],
  'odd_arguments.cu': ['cuda', 'static'],
  'oom_handler.cu': ['cuda', 'static', 'hip'],
  'persistent_kernel.cu': ['cuda', 'hip'],
  'proves_work.cu': ['cuda'],
  'races.cu': ['cuda', 'static', 'hip'],
  'runs_ahead.cu': ['cuda', 'static'],
  'waits_for_peer.cu': ['cuda', 'hip'],
  '../../hardware/programs/fenced.cu': ['cuda', 'static'],
  '../../../docs/examples/catch_oom.cu': ['cuda'],
  '../../../docs/examples/out_of_bounds.cu': ['cuda', 'static'],
}
rules = {
  'cuda': sim_cuda_program + cuda_scenario,
  'static': sim_cuda_static_program + cuda_scenario,
  'hip': hip_program + {'depfile': '@PLAINNAME@.hip.d'},
}
foreach source, kinds : builds
  foreach kind : kinds
    name = import('fs').stem(source) + '_' + kind
    custom_target(name, input: source, output: [name, name + '.twin'], kwargs: rules[kind])
  endforeach
endforeach

foreach build : ['gcc_O0_static', 'gcc_O2_static', 'gcc_O2_shared', 'clang_O0_shared',
                'clang_O2_static']
  parts = build.split('_')
  rule = rules[parts[2] == 'static' ? 'static' : 'cuda']
  name = 'after_failure_' + build
  custom_target(name, input: 'after_failure.cu', output: [name, name + '.twin'],
    kwargs: rule + {'command': [rule['command'], '-ccbin', unwind_compilers[parts[0]], '-' + parts[1]]})
endforeach

custom_target('extension', input: 'extension.cu', output: ['extension.so', 'extension.so.twin'],
  kwargs: rules['cuda'] + {
    'command': [sim_cuda_program['command'], '-shared', '-Xcompiler', '-fPIC'],
  })
with_solver = ['-L' + meson.current_build_dir(), '-lsolver',
               '-Xlinker', '-rpath,' + meson.current_build_dir()]
relinked = [sim_cuda_static_program['command'], '-Xlinker=' + relink_flags, relink_lib]
foreach name, command : {
  'allocator_callback_cuda': [sim_cuda_program['command'], with_solver],
  'allocator_callback_static': [sim_cuda_static_program['command'], with_solver],
  'allocator_callback_relinked': [relinked, with_solver],
}
  custom_target(name, input: 'allocator_callback.cu', output: [name, name + '.twin'],
    depends: solver, kwargs: rules['cuda'] + {'command': command})
endforeach
# Not position-independent, which is where a weak reference can go unbound.
custom_target('oom_handler_relinked', input: 'oom_handler.cu',
  output: ['oom_handler_relinked', 'oom_handler_relinked.twin'],
  kwargs: rules['cuda'] + {'command': [relinked, '-Xcompiler', '-no-pie']})

test('scenarios', executable('scenarios_test',
  'after_failure_test.cpp',
  'checks_test.cpp',
  'command_test.cpp',
  'exceptions_test.cpp',
  'faults_test.cpp',
  'first_crash_test.cpp',
  'gpu_reports_test.cpp',
  'hangs_test.cpp',
  'install_test.cpp',
  'long_runs_test.cpp',
  'memory_test.cpp',
  'mistakes_test.cpp',
  'recording_test.cpp',
  'replay_test.cpp',
  'variants_test.cpp',
  link_with: [model_lib, log_files_lib],
  cpp_args: '-DTOOLKIT="@0@"'.format(cuda_roots['13']), dependencies: guarded), timeout: 900)
