add_languages('c', native: false)

gtest = dependency('gtest', main: true)
gmock = dependency('gmock')

subdir('support')
subdir('sim/hsa/tests')
subdir('callsite')
subdir('symbols')
subdir('unwind')
subdir('unit')
subdir('scenarios')
subdir('clients')
subdir('abi')
