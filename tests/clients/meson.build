test('clients', executable('clients_test', 'pytorch_test.cpp', 'routes_test.cpp', dependencies: guarded),
  suite: 'all', timeout: 1200)
