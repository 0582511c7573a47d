test('unit', executable('unit_test',
  'diagnose_test.cpp',
  'ledger_test.cpp',
  'log_test.cpp',
  'progress_test.cpp',
  'ranks_test.cpp',
  'settings_test.cpp',
  'text_test.cpp',
  link_with: guard_lib, dependencies: test_support))
