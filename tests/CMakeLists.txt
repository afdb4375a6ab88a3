find_package(GTest REQUIRED)
if(NOT Python3_FOUND)
  message(FATAL_ERROR "The tests need Python 3.9 or later; or set ROCM_DISPATCH_BUILD_TESTS=OFF")
endif()
include(GoogleTest)

# Stand-ins and made-up machines. Nothing here is installed, or on the library's search path.
set(ROCD_TEST_DIR ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${ROCD_TEST_DIR}/bin)
set(ROCD_TEST_ENVIRONMENT ROCM_DISPATCH_HOME=${ROCD_TEST_DIR}/home)

# Optimising a test costs more than it saves. Targets that compute ask for -O2.
add_compile_options(-O0 -UNDEBUG)

add_library(rocd_test_main STATIC framework/main.cpp)
target_include_directories(rocd_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(rocd_test_main PUBLIC GTest::gmock GTest::gtest)

# A GoogleTest program. Each of its tests runs in a process of its own, unless it is UNLISTED, which
# leaves add_test to the caller.
function(rocd_gtest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "UNLISTED" "" "SOURCES;USES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE rocd_test_main ${arg_USES})
  if(NOT arg_UNLISTED)
    gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST
      PROPERTIES ENVIRONMENT ${ROCD_TEST_ENVIRONMENT} TIMEOUT 300)
  endif()
endfunction()

# A unittest module, for what is best seen from outside a process.
function(rocd_python_test file)
  cmake_path(GET file STEM name)
  add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
    "${ROCD_TEST_ENVIRONMENT};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests;ROCD_BUILD_DIR=${PROJECT_BINARY_DIR}")
endfunction()

# Makes PROVIDER_host_fixups of host_fixups.cpp, which the stand-in HIP runtime runs in place of the
# provider's fix-up kernels.
function(rocd_host_fixups provider)
  set(module ${provider}_host_fixups)
  add_library(${module} MODULE host_fixups.cpp)
  target_include_directories(${module} PRIVATE ${PROJECT_SOURCE_DIR}/src
    ${PROJECT_SOURCE_DIR}/kernels ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${module} PRIVATE rocd_headers)
  target_compile_options(${module} PRIVATE -O1)
  add_dependencies(${module} rocd_${provider}_fixups)
  get_target_property(gpus rocd_${provider}_fixups GPUS)
  file(MAKE_DIRECTORY ${ROCD_TEST_DIR}/host_kernels)
  foreach(gpu IN LISTS gpus)
    add_custom_command(TARGET ${module} POST_BUILD
      COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:${module}>
        ${ROCD_TEST_DIR}/host_kernels/${provider}-fixups-${gpu}.so VERBATIM)
  endforeach()
endfunction()

# A test of the machine's own GPU, which skips itself if there is none. The time is for an emulator.
function(rocd_real_gpu_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/kernels/gpu/launch.sh ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 7200
    ENVIRONMENT "${ROCD_TEST_ENVIRONMENT};${arg_ENVIRONMENT}")
endfunction()

set(ROCM_DISPATCH_TORCH_PYTHON "" CACHE STRING
  "A Python with tools/requirements-torch.txt, without which the PyTorch tests are left out")
set(ROCD_PACKAGE_ENVIRONMENT ${ROCD_TEST_ENVIRONMENT} ROCD_BUILD_DIR=${PROJECT_BINARY_DIR}
  ROCM_DISPATCH_LIBRARY=${ROCD_LIBRARY_DIR}
  PYTHONPATH=${PROJECT_SOURCE_DIR}/python:${PROJECT_SOURCE_DIR}/examples:${PROJECT_SOURCE_DIR}/tests)

# Runs the unittest modules named, from this folder, in that Python.
function(rocd_torch_test name)
  if(ROCM_DISPATCH_TORCH_PYTHON AND NOT ROCM_DISPATCH_SANITIZE)
    add_test(NAME ${name} COMMAND ${ROCM_DISPATCH_TORCH_PYTHON} -m unittest ${ARGN}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    # Idle OpenMP threads would spin on the cores that other tests are using.
    set(environment OMP_WAIT_POLICY=passive)
    # PyTorch is installed without bytecode, which the first process leaves for the rest.
    list(APPEND environment PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=${ROCD_TEST_DIR}/pycache)
    # Faulting in each step's gradients afresh would take longer than computing them.
    list(APPEND environment MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000)
    set_tests_properties(${name} PROPERTIES TIMEOUT 1200 LABELS torch COST 100
      ENVIRONMENT "${ROCD_PACKAGE_ENVIRONMENT};${environment}")
  endif()
endfunction()

set(folders
  framework/reference framework/standins/hip
  unit/support unit/platform unit/loader
  kernels/operations kernels/cpu kernels/gpu
  libraries/aiter libraries/aotriton libraries/blas libraries/bitsandbytes libraries/plugin
  system/api system/cli system/provision system/scenarios system/tuning system/examples
  robustness/faults robustness/fuzz
  project/docs project/layers project/package)
if(ROCM_DISPATCH_BUILD_PYTHON AND NOT ROCM_DISPATCH_SANITIZE)
  if(NOT TARGET rocd_python)
    message(FATAL_ERROR "The tests need the Python extension; or set ROCM_DISPATCH_BUILD_PYTHON=OFF")
  endif()
  list(APPEND folders system/python)
endif()
# The build tree has no groups.
foreach(folder IN LISTS folders)
  string(REGEX MATCH "/(.*)" _ ${folder})
  add_subdirectory(${folder} ${CMAKE_MATCH_1})
endforeach()
add_subdirectory(abi)
