find_package(CLI11 2 QUIET)
find_package(CURL 7.58 QUIET)
find_package(LibArchive 3.3.3 QUIET)
find_package(OpenSSL 1.1 QUIET COMPONENTS Crypto)
set(missing "")
foreach(package CLI11 CURL LibArchive OpenSSL)
  if(NOT ${package}_FOUND)
    list(APPEND missing ${package})
  endif()
endforeach()
if(missing)
  list(JOIN missing ", " missing)
  message(STATUS "Building without `rocm-dispatch fetch`, for want of ${missing}")
  return()
endif()

file(READ catalogue.json catalogue)
file(CONFIGURE OUTPUT catalogue.inc CONTENT "R\"json(@catalogue@)json\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS catalogue.json)

rocd_layer(rocd_provision
  SOURCES catalogue.cpp console.cpp disk.cpp documents.cpp download.cpp fields.cpp install.cpp
    package.cpp request.cpp sha256.cpp store.cpp this_machine.cpp tree.cpp unpack.cpp url.cpp
  USES rocd_providers nlohmann_json::nlohmann_json
  PRIVATE CURL::libcurl LibArchive::LibArchive OpenSSL::Crypto)
target_include_directories(rocd_provision PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(rocm_dispatch_fetch program/command.cpp program/main.cpp program/output.cpp)
target_link_libraries(rocm_dispatch_fetch PRIVATE rocd_provision CLI11::CLI11)
set_target_properties(rocm_dispatch_fetch PROPERTIES OUTPUT_NAME rocm-dispatch-fetch)
install(TARGETS rocm_dispatch_fetch)

# The time goes into libcurl, libarchive and OpenSSL, so optimising would only slow the build.
target_compile_options(rocd_provision PRIVATE -O0)
target_compile_options(rocm_dispatch_fetch PRIVATE -O0)
