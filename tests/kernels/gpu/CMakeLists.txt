# The kernels are built for the host once for each family and wave size, under these names.
set(host_builds gfx906 gfx908 gfx942 gfx950 gfx1030 gfx1100 gfx1201)
get_property(targets GLOBAL PROPERTY ROCD_GPU_TARGETS)
add_subdirectory(host)

rocd_gtest(gpu_plan_tests SOURCES plan_test.cpp host/workgroup_test.cpp
  USES rocd_providers host_workgroup ${CMAKE_DL_LIBS})
target_compile_definitions(gpu_plan_tests PRIVATE HOST_KERNELS="$<TARGET_FILE:host_kernels_gfx942>")
add_dependencies(gpu_plan_tests host_kernels_gfx942)

rocd_python_test(gpu_configure_test.py)
rocd_python_test(gpu_report_test.py)
rocd_python_test(gpu_table_test.py)
set_property(TEST gpu_table_test APPEND PROPERTY ENVIRONMENT GPU_COMPILER=${ROCM_DISPATCH_GPU_COMPILER})
if("gfx942" IN_LIST targets)
  rocd_python_test(gpu_discovery_test.py)
  rocd_python_test(self_test_test.py)
endif()
if(targets)
  list(TRANSFORM targets REPLACE .+ ${PROJECT_BINARY_DIR}/gpu-report/\\0.json OUTPUT_VARIABLE reports)
  add_test(NAME gpu_report
    COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/check_report.py ${reports})
endif()

rocd_python_test(gpu_model_test.py)
if(targets AND NOT ROCM_DISPATCH_SANITIZE)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tools/gpu_model model)
  get_target_property(estimates gpu_estimates FILES)
  if(estimates)
    add_test(NAME gpu_estimates
      COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/check_estimates.py ${estimates})
  endif()
endif()

# One program for real, emulated and stand-in GPUs.
add_executable(gpu_kernel_tests attention_test.cpp dispatch_test.cpp entry_points_test.cpp
  fixture.cpp launch_test.cpp weights_test.cpp)
target_include_directories(gpu_kernel_tests PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(gpu_kernel_tests PRIVATE rocd_trials rocd_providers GTest::gmock GTest::gtest
  Threads::Threads)
add_dependencies(gpu_kernel_tests rocd_kernels)

# The vector kernels, for GPUs that would otherwise use their matrix cores.
set(ROCM_DISPATCH_VECTOR_TEST_TARGETS "gfx942;gfx1100;gfx1201" CACHE STRING
  "GPU targets for which the tests also get kernels without matrix instructions")
set(vector_only ${ROCD_TEST_DIR}/vector_only)
file(MAKE_DIRECTORY ${vector_only})
set(code_objects "")
foreach(target IN LISTS ROCM_DISPATCH_VECTOR_TEST_TARGETS)
  if(target IN_LIST targets)
    list(APPEND code_objects ${vector_only}/rocm_dispatch_gpu_${target}.hsaco)
    set(flags "")
    if(target MATCHES "^gfx11")
      # The GPUs that run these kernels have no dual issue, and AMD's emulator lacks its dot product.
      set(flags -mllvm -amdgpu-enable-vopd=0)
    endif()
    rocd_gpu_file(${vector_only}/rocm_dispatch_gpu_${target}.hsaco ${target} Vector FLAGS ${flags})
  endif()
endforeach()
add_custom_target(gpu_vector_only ALL DEPENDS ${code_objects})

set(command $<TARGET_FILE:gpu_kernel_tests> --gtest_brief=1)
rocd_real_gpu_test(gpu_kernels COMMAND ${command})
if(code_objects)
  rocd_real_gpu_test(gpu_kernels_vector COMMAND ${command} --vector --gtest_filter=Every/*
    ENVIRONMENT ROCM_DISPATCH_LIB_PATH=${vector_only})
endif()

function(rocd_standin_gpu_test name machine filter)
  add_test(NAME ${name} COMMAND ${command} --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1800 ENVIRONMENT
    "${ROCD_TEST_ENVIRONMENT};ROCM_DISPATCH_SYSROOT=${ROCD_TEST_DIR}/machines/${machine}")
endfunction()

if("gfx942" IN_LIST targets AND "gfx1100" IN_LIST targets)
  rocd_standin_gpu_test(gpu_dispatch_standin_vendors vendors Dispatch.*)
endif()

# One stand-in machine for each host build. Launching is the same on all, so one tests it.
foreach(target IN LISTS host_builds)
  if(NOT target IN_LIST targets)
    continue()
  endif()
  rocd_standin_machine(builtin_${target} GPUS ${target} HIP 7)
  rocd_operation_suite(operations_standin_${target} PROVIDER builtin-gpu DEVICE gpu:0
    MACHINE builtin_${target} SMALL)
  set(filter Every/*)
  if(target STREQUAL "gfx942")
    set(filter *)
  endif()
  rocd_standin_gpu_test(gpu_kernels_standin_${target} builtin_${target} ${filter})
endforeach()
