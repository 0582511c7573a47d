test('rocm', executable('rocm_test',
  'code_object_test.cpp',
  '../../hooks/code_object.cpp',
  dependencies: guarded), depends: hsa_module, timeout: 900)
