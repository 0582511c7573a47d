private_runtime_args = ['-static-libstdc++', '-static-libgcc', '-Wl,--exclude-libs,ALL']

unwind_preload = shared_module('unwind_preload', 'preload.cpp',
  include_directories: includes, link_with: unwind_lib, link_args: private_runtime_args,
  gnu_symbol_visibility: 'inlineshidden')
unwind_constructor = shared_module('constructor', 'constructor.cpp')

# What is under test is each compiler's output, so these bypass the build's own compiler and flags.
unwind_compilers = {
  'gcc': find_program('g++'),
  'clang': find_program('clang++', 'clang++-15', 'clang++-17', 'clang++-18', 'clang++-19'),
}

unwind_bridges = []
foreach file, flags : {
  'c_frames.c': ['-xc', '-fexceptions', '-Wl,--as-needed'],
  'no_tables.c': ['-xc', '-fno-asynchronous-unwind-tables', '-fno-unwind-tables'],
  'other_language.c': ['-xc'],
  'private_runtime.cpp': private_runtime_args,
}
  name = 'lib' + file.split('.')[0] + '.so'
  unwind_bridges += custom_target(name, input: 'bridges' / file, output: name,
    command: [unwind_compilers['gcc'], '-O2', '-shared', '-fPIC', '-Wl,-soname,' + name, flags,
              '@INPUT@', '-o', '@OUTPUT@'])
endforeach

unwind_hosts = []
foreach name, flags : {
  'gcc_O0': ['-O0'],
  'gcc_O2': ['-O2', '-s', '-fno-plt'],
  'gcc_no_pie': ['-O2', '-s', '-fno-pie', '-no-pie', '-fstack-protector-all'],
  'gcc_plugin': ['-O2', '-s', '-shared', '-fPIC', '-Wl,--hash-style=sysv'],
  'gcc_static': ['-O0', private_runtime_args],
  'clang_O0': ['-O0', '-fno-pie', '-no-pie'],
  'clang_O2': ['-O2', '-s'],
  'clang_no_plt': ['-O2', '-s', '-fno-plt', '-fno-omit-frame-pointer'],
}
  unwind_hosts += custom_target(name, input: 'host.cpp', output: name, depfile: name + '.d',
    command: [unwind_compilers[name.split('_')[0]], '-std=c++14', '-w', flags, '-pthread',
              '-I' + meson.project_source_root() / 'src/include', '-MD', '-MF', '@DEPFILE@',
              '@INPUT@', unwind_bridges, '-ldl', '-Wl,-rpath,$ORIGIN', '-o', '@OUTPUT@'])
endforeach

test('unwind',
  executable('unwind_test', 'catcher_test.cpp', 'decode_test.cpp', 'effects_test.cpp',
    'lsda_test.cpp',
    link_with: unwind_lib, dependencies: test_support),
  depends: [unwind_preload, unwind_constructor, unwind_hosts], timeout: 120)
