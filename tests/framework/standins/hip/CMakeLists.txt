# A stand-in for the HIP runtime: tests/hip/MAJOR/libamdhip64.so.MAJOR, from target standin_hip_MAJOR.
add_library(standin_hip_core OBJECT calls.cpp devices.cpp memory.cpp modules.cpp streams.cpp)
target_link_libraries(standin_hip_core PUBLIC rocd_platform)
target_compile_definitions(standin_hip_core PRIVATE
  STANDIN_HOST_KERNELS="${ROCD_TEST_DIR}/host_kernels")

# The headers alone, for a program that reaches the stand-in through dlsym.
add_library(standin_hip_headers INTERFACE)
target_include_directories(standin_hip_headers INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})

foreach(version 5.2.21153 6.3.42134 7.0.51831)
  string(SUBSTRING ${version} 0 1 major)
  set(target standin_hip_${major})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/exports_${major}.map)
  if(major GREATER 5)
    set(stream_device "hipStreamGetDevice;")
    set(node_6 "hip_6.0 { hipGetDevicePropertiesR0600; } hip_5.0;")
  endif()
  configure_file(exports.map.in ${script} @ONLY)

  add_library(${target} SHARED version.cpp)
  target_compile_definitions(${target} PRIVATE STANDIN_VERSION="${version}")
  target_link_libraries(${target} PUBLIC standin_hip_headers PRIVATE standin_hip_core)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME amdhip64 VERSION ${version}
    SOVERSION ${major} LIBRARY_OUTPUT_DIRECTORY ${ROCD_TEST_DIR}/hip/${major} LINK_DEPENDS ${script})
endforeach()

# Target standin_machine_NAME makes the sysroot ${ROCD_TEST_DIR}/machines/NAME, with those GPUs and
# the stand-in HIP of that major (6 by default) in opt/rocm/lib. Files that others add there stay.
function(rocd_standin_machine name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HIP" "GPUS")
  if(NOT arg_HIP)
    set(arg_HIP 6)
  endif()
  set(root ${ROCD_TEST_DIR}/machines/${name})
  set(script ${PROJECT_SOURCE_DIR}/tests/framework/harness/sysroot.py)
  add_custom_command(OUTPUT ${root}/dev/kfd
    COMMAND ${CMAKE_COMMAND} -E env ROCD_BUILD_DIR=${PROJECT_BINARY_DIR}
      ${Python3_EXECUTABLE} -B ${script} ${root} --hip ${arg_HIP} ${arg_GPUS}
    DEPENDS ${script} standin_hip_${arg_HIP}
    COMMENT "Making up machine ${name}" VERBATIM)
  add_custom_target(standin_machine_${name} ALL DEPENDS ${root}/dev/kfd)
endfunction()
