include(${CMAKE_CURRENT_LIST_DIR}/rocm_dispatchTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/RocmDispatchBundle.cmake)
