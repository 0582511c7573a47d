# With a private unwinder, as the preload has.
private_runtime = ['-static-libgcc', '-static-libstdc++']

callsite_fixtures = [
  shared_module('framed', 'plugin.cpp',
    cpp_args: '-DFRAME_POINTER=1', link_args: '-Wl,--build-id=0x0123abcd'),
  shared_module('unframed', 'plugin.cpp',
    cpp_args: '-DFRAME_POINTER=0', link_args: '-Wl,--build-id=0x4567abcd'),
  shared_module('python_fake', 'fake_python.cpp'),
  shared_module('python_probe', 'python_probe.cpp',
    include_directories: includes, link_with: stacks_lib),
  executable('python_host', 'python_host.cpp',
    include_directories: includes, link_with: stacks_lib),
  executable('native_host', 'native_host.cpp',
    include_directories: includes, link_with: stacks_lib, link_args: private_runtime,
    cpp_args: ['-O1', '-fno-optimize-sibling-calls'], export_dynamic: true),
]
foreach name, flag : {'with': '-fno-omit-frame-pointer', 'without': '-fomit-frame-pointer'}
  callsite_fixtures += executable('remembered_' + name, 'remembered_stacks.cpp',
    include_directories: includes, link_with: stacks_lib, link_args: private_runtime,
    dependencies: system_deps, cpp_args: ['-O1', '-fno-optimize-sibling-calls', flag])
endforeach

callsite_test = executable('callsite_test', 'callsite_test.cpp',
  link_with: stacks_lib, dependencies: test_support)

# An ordinary interpreter cannot load a probe that was built with a sanitizer.
no_interpreters = get_option('b_sanitize') == 'none' ? '' : ':SystemPython.*'
test('callsite', callsite_test, args: '--gtest_filter=-Downloaded*' + no_interpreters,
  depends: callsite_fixtures, timeout: 600)
if no_interpreters == ''
  test('pythons', callsite_test, args: '--gtest_filter=Downloaded*',
    depends: callsite_fixtures, timeout: 600, suite: 'all')
endif
