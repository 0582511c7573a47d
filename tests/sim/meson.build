# Higher levels would only slow the build.
sim_options = ['optimization=1']

subdir('model')
subdir('hsa')
subdir('lib')
if have_hip
  subdir('hsa/tests')
endif
