# Finds everything that the build needs, and names all that is missing in one message.
include(CheckCSourceCompiles)

set(missing "")

# rocd_require(<found> <name> <Debian package>)
macro(rocd_require found name package)
  if(NOT ${found})
    list(APPEND missing "${name} (${package})")
  endif()
endmacro()

# Makes the target rocd_<name>, and sets <name>_FOUND. The static archives are taken if they link,
# with those of WITH that exist, into something that uses SYMBOLS; otherwise the shared library is.
function(rocd_find_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "INTO_SHARED" "HEADER;LIBRARY" "WITH;SYMBOLS")
  find_path(ROCD_${name}_INCLUDE_DIR ${arg_HEADER})
  find_library(ROCD_${name}_LIBRARY ${arg_LIBRARY})
  mark_as_advanced(ROCD_${name}_INCLUDE_DIR ROCD_${name}_LIBRARY)
  if(NOT ROCD_${name}_INCLUDE_DIR OR NOT ROCD_${name}_LIBRARY)
    return()
  endif()
  set(${name}_FOUND ON PARENT_SCOPE)

  set(libraries ${ROCD_${name}_LIBRARY})
  cmake_path(GET libraries PARENT_PATH folder)
  if(ROCM_DISPATCH_STATIC_DEPENDENCIES AND EXISTS ${folder}/lib${arg_LIBRARY}.a)
    set(archives "")
    foreach(library IN LISTS arg_LIBRARY arg_WITH)
      if(EXISTS ${folder}/lib${library}.a)
        list(APPEND archives ${folder}/lib${library}.a)
      endif()
    endforeach()
    list(APPEND archives Threads::Threads ${CMAKE_DL_LIBS})
    set(CMAKE_REQUIRED_QUIET ON)
    set(CMAKE_REQUIRED_LIBRARIES ${archives})
    list(TRANSFORM arg_SYMBOLS PREPEND LINKER:-u, OUTPUT_VARIABLE CMAKE_REQUIRED_LINK_OPTIONS)
    if(arg_INTO_SHARED)
      # Position-dependent code fails here.
      set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
      list(APPEND CMAKE_REQUIRED_LINK_OPTIONS -shared LINKER:--exclude-libs,ALL)
    endif()
    check_c_source_compiles("int main(void) { return 0; }" ROCD_${name}_ARCHIVES_LINK)
    if(ROCD_${name}_ARCHIVES_LINK)
      set(libraries ${archives})
    else()
      unset(ROCD_${name}_ARCHIVES_LINK CACHE)  # What was missing may be installed by next time.
    endif()
  endif()
  if(libraries MATCHES "\\.so$")
    set_property(GLOBAL APPEND PROPERTY ROCD_SHARED_DEPENDENCIES ${name})
  endif()

  add_library(rocd_${name} INTERFACE)
  target_include_directories(rocd_${name} SYSTEM INTERFACE ${ROCD_${name}_INCLUDE_DIR})
  target_link_libraries(rocd_${name} INTERFACE ${libraries})
endfunction()

find_package(Threads REQUIRED)

# Headers alone. spdlog's own package would clash with another copy in a parent project.
find_path(ROCD_SPDLOG_INCLUDE_DIR spdlog/spdlog.h)
rocd_require(ROCD_SPDLOG_INCLUDE_DIR "spdlog 1.9" libspdlog-dev)
find_path(ROCD_FMT_INCLUDE_DIR fmt/format.h)
rocd_require(ROCD_FMT_INCLUDE_DIR "fmt 8" libfmt-dev)
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h)
rocd_require(HIGHWAY_INCLUDE_DIR "Highway 1.0" libhwy-dev)
if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.10 QUIET)
  rocd_require(nlohmann_json_FOUND "nlohmann-json 3.10" nlohmann-json3-dev)
endif()

rocd_find_library(zlib HEADER zlib.h LIBRARY z INTO_SHARED SYMBOLS inflate)
rocd_require(zlib_FOUND zlib zlib1g-dev)
rocd_find_library(zstd HEADER zstd.h LIBRARY zstd INTO_SHARED SYMBOLS ZSTD_decompressStream)
rocd_require(zstd_FOUND zstd libzstd-dev)
rocd_find_library(lzma HEADER lzma.h LIBRARY lzma INTO_SHARED SYMBOLS lzma_stream_buffer_decode)
rocd_require(lzma_FOUND liblzma liblzma-dev)

if(ROCM_DISPATCH_BUILD_TOOLS)
  if(NOT TARGET CLI11::CLI11)
    find_package(CLI11 2 QUIET)
    rocd_require(CLI11_FOUND "CLI11 2" libcli11-dev)
  endif()

  # Without these three there is no `rocm-dispatch fetch`.
  find_path(ROCD_CURL_INCLUDE_DIR curl/curl.h)
  rocd_find_library(openssl HEADER openssl/evp.h LIBRARY crypto WITH z zstd SYMBOLS EVP_sha256)
  set(features format_tar format_zip_seekable format_ar filter_gzip filter_bzip2 filter_xz filter_zstd)
  list(TRANSFORM features PREPEND archive_read_support_)
  rocd_find_library(libarchive HEADER archive.h LIBRARY archive WITH nettle crypto iconv lzma bz2 zstd z
    SYMBOLS ${features} archive_read_open_filename)
endif()

if(ROCM_DISPATCH_BUILD_BENCHMARKS)
  find_package(benchmark 1.6 QUIET)
  rocd_require(benchmark_FOUND "Google Benchmark 1.6" libbenchmark-dev)
endif()

if(missing)
  list(JOIN missing "\n  " missing)
  message(FATAL_ERROR "rocm_dispatch cannot be built without these. Debian's and Ubuntu's packages "
    "are in brackets.\n  ${missing}")
endif()

# For the tests, and for the reports on GPU kernels.
if(PROJECT_IS_TOP_LEVEL OR ROCM_DISPATCH_BUILD_TESTS)
  find_package(Python3 3.9 COMPONENTS Interpreter)
endif()
