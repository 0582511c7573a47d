# A sanitizer's runtime wraps dlopen, which loses the caller's search path, and refuses RTLD_DEEPBIND.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

subdir('hosts')
test('loader', executable('loader_test', 'loader_test.cpp', dependencies: guarded), timeout: 300)
