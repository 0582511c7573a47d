test_support_lib = static_library('test_support', 'process.cpp',
  include_directories: includes,
  cpp_args: ['-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
             '-DBUILD_DIR="@0@"'.format(meson.project_build_root())])

# Optimising the test bodies would double the time that they take to compile.
test_support = declare_dependency(link_with: [test_support_lib, base_lib],
  include_directories: includes, compile_args: ['-O0'], dependencies: [gtest, gmock, system_deps])

guarded_lib = static_library('guarded', 'guarded.cpp',
  dependencies: [test_support, dependency('nlohmann_json')])
guarded = declare_dependency(link_with: guarded_lib,
  dependencies: [test_support, dependency('nlohmann_json')])
