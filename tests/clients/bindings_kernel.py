from cuda.bindings import driver

driver.cuInit(0)
_, context = driver.cuDevicePrimaryCtxRetain(0)
driver.cuCtxSetCurrent(context)
_, module = driver.cuModuleLoadData(b"a module")
_, kernel = driver.cuModuleGetFunction(module, b"double_values")
driver.cuLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, 0, 0, 0)  # site: launch
(status,) = driver.cuCtxSynchronize()
raise SystemExit(int(status) != 0)
