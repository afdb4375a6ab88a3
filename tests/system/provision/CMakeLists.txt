if(NOT TARGET rocm_dispatch_fetch)
  message(WARNING "No tests of `rocm-dispatch fetch`, since it is not built")
  return()
endif()

add_library(fetch_faults MODULE faults.c)
target_compile_definitions(fetch_faults PRIVATE _GNU_SOURCE)
target_link_libraries(fetch_faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(fetch_faults PROPERTIES
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${ROCD_TEST_DIR}/provision)

foreach(topic archives choice downloads libraries lock_files store)
  rocd_python_test(fetch_${topic}_test.py)
endforeach()

# An application built without the sanitizers cannot load a library built with them.
if(NOT ROCM_DISPATCH_SANITIZE)
  rocd_python_test(bundle_test.py)
  set_property(TEST bundle_test APPEND PROPERTY ENVIRONMENT ROCD_CMAKE=${CMAKE_COMMAND})
endif()
