# The CMake package, once for the build folder and once to be installed.
cmake_dir = library_dir / 'cmake/gpuguard'
configure_file(input: 'gpuguardConfigVersion.cmake.in', output: 'gpuguardConfigVersion.cmake',
  configuration: {'version': meson.project_version()}, install_dir: cmake_dir)
configure_file(input: 'gpuguardConfig.cmake.in', output: 'gpuguardConfig.cmake', configuration: {
  'cmake_dir': meson.current_build_dir(),
  'include_dir': meson.project_source_root() / 'src/include',
  'library_dir': meson.project_build_root(),
  'archive_dir': relink_build_dir,
  'relink_flags': relink_flags_in_any_place,
})
subdir('installed')
