# What pip installs: the Python package, with the whole product inside it.
python = import('python').find_installation(pure: false)
package_dir = python.get_install_dir() / 'gpuguard'
library_dir = package_dir / 'lib'
command_dir = library_dir
include_dir = package_dir / 'include'

# Users of pip should not have to install our dependencies first.
gathered = meson.current_build_dir() / 'gathered'
result = run_command(python, '-B', meson.project_source_root() / 'scripts/bundle/gather.py',
  gathered, get_option('conda_prefix'), cpp.cmd_array(), check: false)
if result.returncode() != 0
  error(result.stderr().strip())
elif result.stderr() != ''
  warning(result.stderr().strip())
endif
foreach folder : result.stdout().strip().split('\n')
  if folder != ''
    third_party_args += ['-isystem' + folder]
  endif
endforeach
third_party_library_dirs += gathered / 'static'
if not cpp.has_header('spdlog/fmt/bundled/format.h', args: third_party_args)
  third_party_args += '-DSPDLOG_FMT_EXTERNAL=1'
endif
add_project_arguments(third_party_args, language: 'cpp')
# All three are headers only, and pkg-config may be missing.
foreach name : ['spdlog', 'CLI11', 'nlohmann_json']
  meson.override_dependency(name, declare_dependency())
endforeach

install_subdir('gpuguard', install_dir: python.get_install_dir(),
  exclude_directories: '__pycache__')
install_subdir(gathered / 'lib', install_dir: package_dir)
install_subdir(gathered / 'licenses', install_dir: package_dir)
