test('clients', executable('clients_test', 'pytorch_test.cpp', 'routes_test.cpp', dependencies: guarded),
  # Where bytecode is not kept, every run compiles PyTorch again.
  env: {'PYTHONDONTWRITEBYTECODE': '', 'PYTHONPYCACHEPREFIX': meson.project_build_root() / 'pycache'},
  priority: 1, suite: 'all', timeout: 1200)
