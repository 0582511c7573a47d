# A CUDA project that uses gpuguard in each way. SIMULATED is the simulator's static runtime.
cmake_minimum_required(VERSION 3.18)
project(uses_gpuguard CUDA)

find_package(gpuguard 0.1 REQUIRED)
find_package(gpuguard REQUIRED)
file(WRITE "${CMAKE_BINARY_DIR}/preload" "${gpuguard_PRELOAD}")

execute_process(COMMAND "${GPUGUARD_COMMAND}" --relink-flags
  OUTPUT_VARIABLE relink_flags OUTPUT_STRIP_TRAILING_WHITESPACE)
separate_arguments(relink_flags)

add_library(code OBJECT app.cu)
target_link_libraries(code PUBLIC gpuguard::gpuguard)

# Only the relink lets a stripped program catch the exception.
foreach(name plain by_target by_flags)
  add_executable(${name})
  set_target_properties(${name} PROPERTIES CUDA_RUNTIME_LIBRARY None)
  target_link_libraries(${name} PRIVATE code "${SIMULATED}" ${CMAKE_DL_LIBS} pthread)
  target_link_options(${name} PRIVATE -s)
endforeach()
target_link_libraries(by_target PRIVATE gpuguard::relink)
target_link_options(by_flags PRIVATE ${relink_flags})

# NVIDIA's own static runtime, with a device link that gets the options too.
foreach(name real_by_target real_by_flags)
  add_executable(${name})
  set_target_properties(${name} PROPERTIES CUDA_RESOLVE_DEVICE_SYMBOLS ON)
  target_link_libraries(${name} PRIVATE code)
endforeach()
target_link_libraries(real_by_target PRIVATE gpuguard::relink)
target_link_options(real_by_flags PRIVATE ${relink_flags})
