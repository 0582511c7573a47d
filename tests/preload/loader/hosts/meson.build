# Nothing here needs the simulator or GoogleTest, so that it can be built for another machine.
add_languages('c', native: false)

plain = {
  'dependencies': system_deps,
  'build_rpath': '$ORIGIN',
}
gnu = ['-D_GNU_SOURCE']

versioned = {}
foreach version : ['libcudart.so.11.0', 'libcudart.so.12', 'libcudart.so.13', 'hip_4.2']
  configure_file(input: 'version.map.in', output: version + '.map',
    configuration: {'VERSION': version})
  versioned += {version: '-Wl,--version-script=' + meson.current_build_dir() / version + '.map'}
endforeach

stand_in_driver = shared_library('cuda', 'driver.c', soversion: '1', c_args: gnu,
  link_args: '-Wl,-Bsymbolic', kwargs: plain)
stand_in_hip = shared_library('hip', 'hip.c', c_args: gnu, link_args: versioned['hip_4.2'],
  kwargs: plain)

# A renamed copy, as auditwheel makes them, keeps the symbol version of the original.
stand_in_runtimes = {}
foreach name, major : {'11': '11.0', '12': '12', '13': '13', '12_renamed': '12'}
  runtime = shared_library('cudart' + name, 'runtime.c',
    c_args: gnu + ['-DNAME="cudart@0@"'.format(name), '-DMAJOR=' + major.split('.')[0]],
    link_args: versioned['libcudart.so.' + major], kwargs: plain)
  stand_in_runtimes += {name: runtime}
  shared_library('plugin' + name, 'plugin.c', link_with: runtime,
    c_args: gnu + ['-DALLOCATE=cudaMalloc', '-DRELEASE=cudaFree'], kwargs: plain)
endforeach

foreach name, launch : {'driver': 'cuLaunchKernel', 'future': 'cuLaunchKernel_v9'}
  shared_library('plugin_' + name, 'plugin.c', link_with: stand_in_driver, link_args: '-Wl,-z,lazy',
    c_args: gnu + ['-DALLOCATE=cuMemAlloc_v2', '-DRELEASE=cuMemFree_v2', '-DLAUNCH=' + launch],
    kwargs: plain)
endforeach
shared_library('plugin_hip', 'plugin.c', link_with: stand_in_hip,
  c_args: gnu + ['-DALLOCATE=hipMalloc'], kwargs: plain)

seeker = shared_library('seeker', 'seeker.c', c_args: gnu, kwargs: plain)
shared_library('group', 'group.c', 'plugin.c', link_with: [seeker, stand_in_driver],
  c_args: gnu + ['-DALLOCATE=cuMemAlloc_v2'], kwargs: plain)
shared_library('constructor', 'constructor.c', c_args: gnu,
  link_with: [stand_in_runtimes['12'], stand_in_driver], kwargs: plain)
shared_library('bulky', 'bulky.c', kwargs: plain)
shared_library('weak_driver', 'weak_driver.c', c_args: gnu, kwargs: plain)
shared_module('slow_driver', 'slow_driver.c', c_args: gnu, link_args: '-Wl,-soname,libcuda.so.1',
  kwargs: plain)
lone_runtime = shared_library('lone_runtime', 'lone_runtime.c', c_args: gnu,
  link_args: versioned['libcudart.so.12'], kwargs: plain)
shared_library('front', 'front.c', c_args: gnu, kwargs: plain)
shared_library('dlsym_wrapper', 'dlsym_wrapper.c', c_args: gnu, kwargs: plain)
shared_library('runtime_interposer', 'interposer.c', c_args: gnu, kwargs: plain)
shared_library('driver_interposer', 'interposer.c', c_args: gnu + ['-DDRIVER'], kwargs: plain)

foreach name, libraries : {
  'forks': [stand_in_runtimes['12'], stand_in_driver],
  'keeps_errors': [],
  'linked': [stand_in_runtimes['11'], stand_in_driver, stand_in_hip, seeker],
  'many_threads': [],
  'odd_stacks': [stand_in_runtimes['12']],
  'plugins': [],
  'probes': [],
  'resolver': [stand_in_driver],
  'weak_driver': [],
}
  executable(name, name + '.c', c_args: gnu, link_with: libraries, pie: true, kwargs: plain)
endforeach
executable('amid_dlopen', 'amid_dlopen.c', c_args: gnu, link_with: lone_runtime,
  export_dynamic: true, kwargs: plain)
executable('catches', 'catches.cpp', link_with: stand_in_runtimes['12'], kwargs: plain)
foreach level : ['0', '2']
  executable('static_runtime_O' + level, 'static_runtime.cpp', link_with: stand_in_driver,
    override_options: 'optimization=' + level, kwargs: plain)
endforeach
foreach version, flags : {'12_4': [], '13_2': ['-DCOUNTS']}
  shared_module('driver_' + version, 'driver.c', 'layouts.c', c_args: gnu + flags,
    link_args: ['-Wl,-Bsymbolic', '-Wl,-soname,libcuda.so.1'], kwargs: plain)
endforeach
