if(NOT (ROCD_CURL_INCLUDE_DIR AND libarchive_FOUND AND openssl_FOUND))
  message(WARNING "Building without `rocm-dispatch fetch`, which needs the headers of libcurl, "
    "libarchive and OpenSSL (libcurl4-openssl-dev, libarchive-dev and libssl-dev)")
  return()
endif()

file(READ catalogue.json catalogue)
file(CONFIGURE OUTPUT catalogue.inc CONTENT "R\"json(@catalogue@)json\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS catalogue.json)

rocd_layer(rocd_provision
  SOURCES catalogue.cpp console.cpp disk.cpp documents.cpp download.cpp install.cpp package.cpp
    request.cpp sha256.cpp store.cpp this_machine.cpp tree.cpp unpack.cpp
  USES rocd_providers
  PRIVATE rocd_libarchive rocd_openssl)
get_property(shared GLOBAL PROPERTY ROCD_SHARED_DEPENDENCIES)
target_compile_definitions(rocd_provision PRIVATE
  "ROCD_HAS_OWN_OPENSSL=$<NOT:$<IN_LIST:openssl,${shared}>>")
target_include_directories(rocd_provision SYSTEM PRIVATE ${ROCD_CURL_INCLUDE_DIR})
target_include_directories(rocd_provision PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(rocm_dispatch_fetch program/command.cpp program/main.cpp program/output.cpp)
target_link_libraries(rocm_dispatch_fetch PRIVATE rocd_provision CLI11::CLI11)
set_target_properties(rocm_dispatch_fetch PROPERTIES OUTPUT_NAME rocm-dispatch-fetch)
install(TARGETS rocm_dispatch_fetch)

# The time goes into libcurl, libarchive and OpenSSL, so optimising would only slow the build.
set_target_properties(rocd_provision PROPERTIES UNITY_BUILD_BATCH_SIZE 8)
target_compile_options(rocd_provision PRIVATE -O0)
target_compile_options(rocm_dispatch_fetch PRIVATE -O0)
