configure_file(input: '../gpuguardConfig.cmake.in', output: 'gpuguardConfig.cmake',
  install_dir: cmake_dir, configuration: {
    'cmake_dir': cmake_dir,
    'include_dir': include_dir,
    'library_dir': library_dir,
    'archive_dir': library_dir,
    'relink_flags': relink_flags_in_any_place,
  })
