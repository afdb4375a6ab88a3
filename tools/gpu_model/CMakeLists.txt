# Adds gpu-report/TARGET-estimates.txt for each of the build's GPUs that hardware.py describes.
# The model knows the instructions that this compiler chooses, and the kernels are tuned for it.
execute_process(COMMAND ${ROCM_DISPATCH_GPU_COMPILER} -dumpversion OUTPUT_VARIABLE version)
if(NOT version MATCHES "^22[.]")
  message(STATUS "No estimates of the GPU kernels: they need clang 22")
  add_custom_target(gpu_estimates)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/kernels/gpu/targets.cmake)
get_property(targets GLOBAL PROPERTY ROCD_GPU_TARGETS)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hardware.py)
file(STRINGS hardware.py modelled REGEX "^ +\"gfx")
list(TRANSFORM modelled REPLACE "^ +\"([^\"]+)\".*" "\\1")
file(GLOB scripts CONFIGURE_DEPENDS *.py)

add_executable(gpu_launches launches.cpp)
target_link_libraries(gpu_launches PRIVATE rocd_providers nlohmann_json::nlohmann_json)

set(estimates "")
foreach(target IN LISTS modelled)
  if(NOT target IN_LIST targets)
    continue()
  endif()
  set(table ${PROJECT_BINARY_DIR}/gpu-report/${target}-estimates)
  get_property(assemblies GLOBAL PROPERTY ROCD_GPU_ASSEMBLIES_${target})
  # The planner is linked again whenever any provider changes, which seldom changes its plans.
  set(launches ${CMAKE_CURRENT_BINARY_DIR}/${target}.json)
  add_custom_command(OUTPUT ${launches}
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/tools ${Python3_EXECUTABLE} -B
      -m gpu_model.plan ${target} ${${target}_family} $<TARGET_FILE:gpu_launches> ${launches}
    DEPENDS gpu_launches hardware.py plan.py
    COMMENT "Planning the model's launches for ${target}" VERBATIM)
  add_custom_command(OUTPUT ${table}.txt ${table}.json
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/tools ${Python3_EXECUTABLE} -B
      -m gpu_model ${target} ${launches} ${assemblies} ${table}.txt
    DEPENDS ${launches} ${assemblies} ${scripts}
    COMMENT "Estimating the GPU kernels for ${target}" VERBATIM)
  list(APPEND estimates ${table}.json)
endforeach()
add_custom_target(gpu_estimates ALL DEPENDS ${estimates})
add_dependencies(gpu_estimates rocd_gpu_kernels)
set_property(TARGET gpu_estimates PROPERTY FILES ${estimates})
