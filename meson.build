project('gpuguard', 'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['cpp_std=c++20', 'buildtype=debugoptimized', 'warning_level=2'])

cpp = meson.get_compiler('cpp')
includes = include_directories('.', 'src', 'src/include')
system_deps = [dependency('threads'), cpp.find_library('dl', required: false)]

subdir('src/support')
subdir('src/callsite')
subdir('src/symbols')
subdir('src/unwind')

if get_option('tests')
  subdir('tests')
endif
