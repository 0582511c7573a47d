# Every library that scripts/simulate puts in a program's way is built in this folder.

sim_model_lib = shared_library('simgpu', sim_model_sources,
  include_directories: includes, dependencies: system_deps, override_options: sim_options)
sim_model = declare_dependency(link_with: sim_model_lib, include_directories: includes,
  dependencies: system_deps)

if have_hsa
  sim_hsa_lib = shared_library('hsa-runtime64', sim_hsa_sources, soversion: '1',
    dependencies: sim_model, override_options: sim_options,
    link_args: '-Wl,--version-script=' + sim_hsa_exports, link_depends: sim_hsa_exports)
endif
