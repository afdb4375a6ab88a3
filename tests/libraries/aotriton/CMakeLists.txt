add_library(standin_aotriton_engine OBJECT standin/kernel.cpp standin/runtime.cpp)
target_link_libraries(standin_aotriton_engine PUBLIC rocd_reference standin_hip_headers)
set_source_files_properties(standin/kernel.cpp PROPERTIES COMPILE_OPTIONS -O1)

# Every stand-in, with the fix-up kernels that the provider runs around them.
add_custom_target(standin_aotriton)

# Makes the install prefix ${ROCD_TEST_DIR}/aotriton/NAME, with images for every GPU.
function(standin_aotriton name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HIP;SUFFIX" "")
  if(NOT arg_HIP)
    set(arg_HIP 6)
  endif()
  string(REGEX MATCH "^0\\.([0-9]+)\\.([0-9]+)" version ${name})
  set(minor ${CMAKE_MATCH_1})
  set(target standin_aotriton_${name})
  set(folder ${ROCD_TEST_DIR}/aotriton/${name}/lib)

  add_library(${target} SHARED standin/interface.cpp)
  target_compile_definitions(${target} PRIVATE
    STANDIN_MINOR=${minor} STANDIN_PATCH=${CMAKE_MATCH_2} STANDIN_NAMESPACE=aotriton${arg_SUFFIX})
  target_link_libraries(${target} PRIVATE standin_aotriton_engine standin_hip_${arg_HIP})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME aotriton${arg_SUFFIX}_v2
    LIBRARY_OUTPUT_DIRECTORY ${folder} SKIP_BUILD_RPATH ON)
  add_dependencies(standin_aotriton ${target})
  if(minor EQUAL 7)
    return()
  endif()

  set_target_properties(${target} PROPERTIES VERSION ${version})
  set(gfx11 gfx110x gfx115x)
  if(minor EQUAL 10 OR minor EQUAL 11)
    set(gfx11 gfx11xx)
  endif()
  set(image /standin.aks2)
  if(minor GREATER_EQUAL 13)
    set(image .zip)
  endif()
  set(kernels attn_fwd bwd_preprocess bwd_kernel_dk_dv bwd_kernel_dq)
  if(minor LESS 14)
    list(APPEND kernels bwd_preprocess_varlen)
  endif()
  foreach(family gfx90a gfx942 gfx950 ${gfx11} gfx120x)
    foreach(kernel IN LISTS kernels)
      file(CONFIGURE OUTPUT ${folder}/aotriton.images/amd-${family}/flash/${kernel}${image}
        CONTENT "stand-in")
    endforeach()
  endforeach()
endfunction()

# One of each release line, and one on each side of a fix within a line, oldest first. Every test
# that goes over the releases takes them from here.
set(releases 0.7.0 0.8.0 0.8.2 0.9.2 0.10.0 0.11.1 0.11.2 0.12.0 0.13.0 0.14.2 0.15.0)
foreach(release IN LISTS releases)
  standin_aotriton(${release})
endforeach()
standin_aotriton(0.11.2-suffixed SUFFIX _TEprivate)
standin_aotriton(0.13.0-hip7 HIP 7)

rocd_host_fixups(aotriton)
add_dependencies(standin_aotriton aotriton_host_fixups)
get_target_property(fixup_targets rocd_aotriton_fixups GPUS)
if(NOT gfx942 IN_LIST fixup_targets)
  message(STATUS "No AOTriton tests: they need gfx942 in ROCM_DISPATCH_GPU_TARGETS")
  return()
endif()

rocd_standin_machine(aotriton GPUS gfx942)
rocd_standin_machine(aotriton_hip7 GPUS gfx942 gfx942 HIP 7)

rocd_gtest(aotriton_test SOURCES aotriton_test.cpp training_test.cpp trial.cpp
  USES rocd_trials standin_hip_headers ${CMAKE_DL_LIBS} Threads::Threads)
list(JOIN releases " " release_names)
target_compile_definitions(aotriton_test PRIVATE TEST_DIR="${ROCD_TEST_DIR}"
  STANDIN_RELEASES="${release_names}")
add_dependencies(aotriton_test standin_aotriton standin_machine_aotriton
  standin_machine_aotriton_hip7 host_kernels_gfx942)

rocd_python_test(aotriton_cli_test.py)
file(CONFIGURE OUTPUT ${ROCD_TEST_DIR}/aotriton/releases.txt CONTENT "${release_names}")

list(GET releases -1 newest)
foreach(release IN LISTS releases ITEMS 0.11.2-suffixed)
  set(operations attention_forward)
  # One release for each way of calling backward, and the newest.
  if(release MATCHES "^0\\.(9\\.2|10\\.0|11\\.2|13\\.0)$" OR release STREQUAL newest)
    list(APPEND operations attention_backward)
  endif()
  rocd_operation_suite(operations_aotriton_${release} SMALL PROVIDER aotriton DEVICE gpu:0
    MACHINE aotriton OPS ${operations}
    ENVIRONMENT ROCM_DISPATCH_LIB_PATH=${ROCD_TEST_DIR}/aotriton/${release})
endforeach()
