symbolize = executable('symbolize', 'symbolize.cpp',
  include_directories: includes, link_with: symbols_lib)

symbols_test = executable('symbols_test', 'symbols_test.cpp',
  link_with: symbols_lib, dependencies: test_support)
test('symbols', symbols_test, depends: symbolize, timeout: 600)
