# What the wheel holds beside the Python files: the library, its kernels, the programs and
# the extension.
cmake_minimum_required(VERSION 3.22)
project(rocm_dispatch_wheel NONE)

set(ROCM_DISPATCH_BUILD_DIR "" CACHE PATH "A finished build to pack, instead of compiling")

if(ROCM_DISPATCH_BUILD_DIR)
  load_cache(${ROCM_DISPATCH_BUILD_DIR} READ_WITH_PREFIX built_ CMAKE_INSTALL_LIBDIR)
  if(NOT built_CMAKE_INSTALL_LIBDIR STREQUAL "lib")
    message(FATAL_ERROR "A wheel needs CMAKE_INSTALL_LIBDIR=lib; ${ROCM_DISPATCH_BUILD_DIR} has "
      "\"${built_CMAKE_INSTALL_LIBDIR}\"")
  endif()
  foreach(component rocm_dispatch_runtime rocm_dispatch_tools rocm_dispatch_python)
    install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
      COMMAND [[${CMAKE_COMMAND}]] --install [[${ROCM_DISPATCH_BUILD_DIR}]] --strip
        --component ${component} --prefix \"\${CMAKE_INSTALL_PREFIX}\")" COMPONENT ${component})
  endforeach()
  return()
endif()

set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "")
set(ROCM_DISPATCH_BUILD_TOOLS ON CACHE BOOL "")
set(ROCM_DISPATCH_BUILD_BENCHMARKS ON CACHE BOOL "")
set(ROCM_DISPATCH_BUILD_PYTHON ON CACHE BOOL "")
if(DEFINED ENV{ROCM_DISPATCH_GPU_TARGETS})
  set(ROCM_DISPATCH_GPU_TARGETS "$ENV{ROCM_DISPATCH_GPU_TARGETS}" CACHE STRING "")
endif()
add_subdirectory(.. library)
if(NOT TARGET rocd_python)
  message(FATAL_ERROR "The extension cannot be built; see the warning above.")
endif()

# pip hides warnings, so the lack would otherwise show only on the first GPU call.
get_property(built GLOBAL PROPERTY ROCD_GPU_TARGETS)
if(ROCM_DISPATCH_GPU_TARGETS AND NOT built AND (EXISTS /dev/kfd OR EXISTS /dev/dxg))
  message(FATAL_ERROR "This machine has a GPU, but no GPU kernels would be built; see the warning "
    "above. To go without, set the environment variable ROCM_DISPATCH_GPU_TARGETS to \"\".")
endif()
