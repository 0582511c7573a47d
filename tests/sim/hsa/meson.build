# The simulated libhsa-runtime64.so.1, which AMD's real libamdhip64 runs on. ../lib builds it.
sim_hsa_sources = files('agents.cpp', 'box.cpp', 'code_object.cpp', 'copies.cpp',
  'engine_choice.cpp', 'executables.cpp', 'faults.cpp', 'metadata.cpp', 'pinning.cpp', 'pools.cpp',
  'queues.cpp', 'runtime_kernels.cpp', 'signal_handlers.cpp', 'signals.cpp', 'system.cpp',
  'unimplemented.cpp')
sim_hsa_exports = meson.current_source_dir() / 'exports.map'

sim_hip6_lib = shared_library('simgpu_hip6', 'redirect_hip.cpp',
  cpp_args: ['-DHIP6_DIR="@0@"'.format(get_option('toolkits') / '../vendors/hip6/lib'),
             '-fno-builtin', '-fno-stack-protector'],
  link_args: '-nostdlib', override_options: ['b_sanitize=none', 'b_coverage=false'])

# Not has_header, whose "no" Meson would remember after scripts/test has installed the headers.
have_hsa = run_command(cpp.cmd_array(), '-M', '-xc++', '-include', 'hsa/hsa_ext_amd.h', '/dev/null',
  check: false).returncode() == 0
hipcc = find_program('hipcc', required: false)
have_hip = have_hsa and hipcc.found()

# To build a program with hipcc, and its twin, under `if have_hip`:
#   custom_target('NAME', input: 'NAME.hip', output: ['NAME', 'NAME.twin'], kwargs: hip_program)
# For more flags, which go to both compilers:
#   kwargs: hip_program + {'command': hip_program['command'] + ['-DFLAG']}
hip_program = {
  'command': [find_program('build_hip.sh'), '@INPUT@', '@OUTPUT0@', '@DEPFILE@',
              '-I' + meson.project_source_root(),
              '-I' + meson.project_source_root() / 'src/include'],
  'depfile': '@PLAINNAME@.d',
  'depend_files': twin_files + files('twin.h'),
  'build_by_default': true,
}
