# Every library that scripts/simulate puts in a program's way is built in this folder.

sim_model_lib = shared_library('simgpu', sim_model_sources,
  include_directories: includes, dependencies: system_deps, override_options: sim_options)
sim_model = declare_dependency(link_with: sim_model_lib, include_directories: includes,
  dependencies: system_deps)
