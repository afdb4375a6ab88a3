# Builds for glibc 2.28 and the libstdc++ of GCC 7, which is what manylinux_2_28 allows.
# tools/portable.sh installs the compiler and the libraries, in ROCD_PORTABLE_PREFIX.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ROCD_PORTABLE_PREFIX)
set(tools ${ROCD_PORTABLE_PREFIX}/toolchain)

set(CMAKE_C_COMPILER ${tools}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${tools}/bin/x86_64-conda-linux-gnu-g++)
set(Python_EXECUTABLE ${tools}/bin/python)
set(ROCD_NOTICES_DIR ${ROCD_PORTABLE_PREFIX}/notices)

# The build machine's own libraries need its glibc.
set(CMAKE_FIND_ROOT_PATH ${tools})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_PREFIX_PATH ${tools})

# The process keeps one C++ runtime, the system's. What GCC 7's lacks, such as std::filesystem, is
# linked in from the compiler's own, and hidden.
set(CMAKE_CXX_STANDARD_LIBRARIES
  "${ROCD_PORTABLE_PREFIX}/runtime/lib/libstdc++.so.6 -static-libstdc++ -Wl,--exclude-libs,libstdc++.a")
