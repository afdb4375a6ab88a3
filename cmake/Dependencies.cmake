# What the library itself needs. The first three are compiled in and hidden.
find_package(nlohmann_json 3.10 REQUIRED)
find_package(spdlog 1.9 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libelf REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(libzstd REQUIRED IMPORTED_TARGET libzstd)

# Tests and tools only.
find_package(Python3 3.9 COMPONENTS Interpreter)
