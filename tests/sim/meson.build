# The simulated GPU. scripts/simulate --help lists the variables that tests use.

if get_option('toolkits') == ''
  error('The tests need -Dtoolkits=FOLDER; scripts/test fetches the toolkits and sets it.')
endif

cuda_roots = {}
cuda_headers = {}
foreach major : ['12', '13']
  root = get_option('toolkits') / 'cuda' + major
  cuda_roots += {major: root}
  cuda_headers += {major: declare_dependency(include_directories: includes,
    compile_args: '-isystem' + root / 'include')}
endforeach

sim_source_dir = meson.current_source_dir()
sim_generate = find_program('generate.py')
# Higher levels would only slow the build.
sim_options = ['optimization=1']

twin_files = files('twin/abi.h', 'twin/build.py', 'twin/device.h', 'twin/entry.h',
  'twin/runtime.cpp')

subdir('model')
subdir('driver')
subdir('runtime')
subdir('hsa')
subdir('lib')

# All that scripts/simulate needs.
sim_libs = [sim_redirect_lib, sim_driver_lib, sim_cudart_libs['12'], sim_cudart_libs['13'],
  sim_blas_libs, sim_blas13_libs, sim_selftest_twin]
if have_hsa
  sim_libs += [sim_hsa_lib, sim_hip6_lib]
endif
alias_target('simulator', sim_libs, sim_cudart_static_libs['13'])

sim_driver = declare_dependency(link_with: sim_driver_lib, dependencies: cuda_headers['13'])
sim_cudart12 = declare_dependency(link_with: sim_cudart_libs['12'], dependencies: cuda_headers['12'])
sim_cudart13 = declare_dependency(link_with: sim_cudart_libs['13'], dependencies: cuda_headers['13'])
sim_cudart12_static = declare_dependency(link_with: sim_cudart_static_libs['12'],
  dependencies: [cuda_headers['12'], system_deps])
sim_cudart13_static = declare_dependency(link_with: sim_cudart_static_libs['13'],
  dependencies: [cuda_headers['13'], system_deps])
sim_blas = declare_dependency(link_with: sim_blas_libs)

# Keyword arguments for custom_target, to which a test adds `input` and `output: [NAME, NAME.twin]`.
sim_build_cuda = [find_program('build-cuda'), '--toolkit', cuda_roots['13']]
cuda_arguments = ['@INPUT@', '@OUTPUT0@', '-I' + meson.project_source_root(),
  '-I' + meson.project_source_root() / 'src/include']
cuda_rule = {
  'build_by_default': true,
  'depend_files': twin_files + files('twin/cuda_prelude.h',
    '../../src/include/gpuguard/gpuguard.h'),
}
sim_cuda_program = cuda_rule + {'command': [sim_build_cuda, cuda_arguments]}
sim_cuda_static_program = cuda_rule + {
  'command': [sim_build_cuda, '--static', sim_cudart_static_libs['13'], cuda_arguments],
}
