#!/usr/bin/env bash
# Runs tests under the sanitizers. Further arguments go to ctest.
#
#   short    What CI runs: the stress test under TSan, then the stress, fault and API tests under
#            ASan and UBSan
#   thread   The first half of that
#   address  The second half
#   suite    Every test under ASan and UBSan
#
# All but the last need build/ to be configured with the tests.
# With ROCD_TEST_FULL=1, the stress and fault tests run at full length.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# Up to GCC 13, the leak checker crashes if a library's thread-local block lies 16 bytes into a page
# (google/sanitizers#1322).
export ASAN_OPTIONS=intercept_tls_get_addr=0:${ASAN_OPTIONS-}

# configure DIRECTORY SANITIZERS CPU_TARGETS [GPU_TARGETS]
configure() {
  local launcher
  launcher=$(command -v ccache || true)
  cmake -B "$1" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None "-DROCM_DISPATCH_SANITIZE=$2" \
    "-DCMAKE_C_COMPILER_LAUNCHER=$launcher" "-DCMAKE_CXX_COMPILER_LAUNCHER=$launcher" \
    -DROCM_DISPATCH_BUILD_BENCHMARKS=OFF "-DROCM_DISPATCH_GPU_TARGETS=${4-gfx942;gfx1100}" \
    "-DROCM_DISPATCH_CPU_TARGETS=$3"
}

short_tests='^(stress_test|sweep_test|(Calls|Contexts|Fork|Memory|Validation)[.])'
baseline_cpu=aarch64
[[ $(uname -m) != x86_64 ]] || baseline_cpu=x86-64

# run_tests DIRECTORY [CTEST_OPTION...]
run_tests() {
  # GCC's sanitizers do not release their allocator's locks in a forked child, so a test that forks
  # while another thread allocates hangs inside them. It runs in the ordinary build.
  ctest --test-dir "$1" -j "$jobs" --output-on-failure --no-tests=error \
    -E '^Fork[.]AChildWorksWhatever' "${@:2}"
}

# The host builds of the GPU kernels are slow to compile, so only `suite` instruments them.
borrow_host_kernels() {
  cmake --build build -j "$jobs" --target stress_host_kernels
  export STANDIN_HIP_HOST_KERNELS=$PWD/build/tests/host_kernels
}

thread() {
  borrow_host_kernels
  configure build-tsan thread "$baseline_cpu"
  cmake --build build-tsan -j "$jobs" --target stress
  run_tests build-tsan -R '^stress_test$' "$@"
}

address() {
  borrow_host_kernels
  configure build-asan address,undefined "$baseline_cpu"
  cmake --build build-asan -j "$jobs" --target stress sweep api_tests
  run_tests build-asan -R "$short_tests" "$@"
}

suite() {
  configure build-asan address,undefined all all
  cmake --build build-asan -j "$jobs"
  run_tests build-asan "$@"
}

mode=${1-}
shift || true
case $mode in
  short)
    thread "$@"
    address "$@"
    ;;
  thread | address | suite) "$mode" "$@" ;;
  *)
    echo "Usage: tools/sanitize.sh short|thread|address|suite [CTEST_OPTION...]" >&2
    exit 2
    ;;
esac
