# The public header's ROCD_OP_* lines are the list of operations. Each folder here describes some.
set(header ${PROJECT_SOURCE_DIR}/include/rocm_dispatch/rocm_dispatch.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} lines REGEX "^  ROCD_OP_")
set(rows "")
foreach(line IN LISTS lines)
  if(NOT line MATCHES "ROCD_OP_([A-Z0-9_]+) = [0-9]+,? +/\\* (rocd_[a-z0-9_]+) \\*/")
    message(FATAL_ERROR "In ${header}, this line must end with its struct, in a comment: ${line}")
  endif()
  string(TOLOWER ${CMAKE_MATCH_1} name)
  string(APPEND rows " X(ROCD_OP_${CMAKE_MATCH_1}, ${name}, ${CMAKE_MATCH_2})")
endforeach()
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(CONFIGURE OUTPUT ${generated}/ops/operation_list.hpp
  CONTENT "#pragma once\n// X(op, name, Args)\n#define ROCD_OPERATIONS(X)${rows}\n")

file(GLOB described CONFIGURE_DEPENDS */*.cpp)
rocd_layer(rocd_ops
  SOURCES call.cpp call_spec.cpp known_call.cpp named_values.cpp operand.cpp overlap.cpp problem.cpp
    problem_class.cpp sized_struct.cpp types.cpp ${described}
  USES rocd_support)
target_include_directories(rocd_ops PUBLIC ${generated} ${PROJECT_SOURCE_DIR}/kernels)

# Loading two sizes as one vector, just after storing each, stalls.
target_compile_options(rocd_ops PRIVATE -fno-tree-vectorize -fno-tree-slp-vectorize)
# Their readers inline all that they can see, which in a batch takes a minute to compile.
set_source_files_properties(attention/validation.cpp gemm/validation.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
