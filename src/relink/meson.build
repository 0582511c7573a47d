# It goes into other people's programs, whatever this build's own flags are.
relink_lib = static_library('gpuguard_relink', 'wrappers.cpp',
  include_directories: includes, cpp_args: ['-fno-exceptions', '-fasynchronous-unwind-tables'],
  override_options: 'b_sanitize=none', gnu_symbol_visibility: 'hidden', pic: true,
  install: true, install_dir: for_pip ? library_dir : get_option('libdir'))

relink_flags = []
foreach line : import('fs').read('wrappers.cpp').split('\n')
  if line.startswith('WRAP(')
    relink_flags += '--wrap=' + line.substring(5).split(',')[0]
  endif
endforeach
relink_flags = ','.join(relink_flags)
# CMake puts link options before the objects, where nothing would yet ask for the archive.
relink_flags_in_any_place = '--undefined=__wrap_cudaMalloc,' + relink_flags
relink_build_dir = meson.current_build_dir()

# For gpuguard --relink-flags, which puts the first -Xlinker before it.
configure_file(input: 'gpuguard_relink.rsp.in', output: 'gpuguard_relink.rsp',
  configuration: {'words': relink_flags_in_any_place.replace(',', ' -Xlinker ')},
  install_dir: library_dir)
subdir('cmake')

if not for_pip
  import('pkgconfig').generate(name: 'gpuguard-relink',
    description: 'Exceptions from gpuguard in a program with a static CUDA runtime',
    libraries: ['-Wl,' + relink_flags, relink_lib],
    unescaped_variables: {'nvcc_flags': '-Xlinker=@0@ -L${libdir} -lgpuguard_relink'.format(relink_flags)})
endif
