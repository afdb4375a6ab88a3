#!/usr/bin/env bash
# Runs each named fuzz target, or all of them, under libFuzzer with ASan and UBSan.
# FUZZ_SECONDS is the time for each (300). CXX names a clang++ that has libFuzzer.
# Corpora grow in build-fuzz/corpus, and an input that fails is saved in build-fuzz.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

targets=("$@")
((${#targets[@]} > 0)) ||
  mapfile -t targets < <(sed -n 's/^fuzz_target(\([a-z_]*\) .*/\1/p' tests/robustness/fuzz/CMakeLists.txt)

cmake -B build-fuzz -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
  "-DCMAKE_CXX_COMPILER=${CXX:-clang++-22}" "-DCMAKE_CXX_FLAGS=-O1 -fsanitize=fuzzer-no-link" \
  -DROCM_DISPATCH_SANITIZE=address,undefined -DROCM_DISPATCH_LIBFUZZER=ON \
  -DROCM_DISPATCH_BUILD_BENCHMARKS=OFF -DROCM_DISPATCH_GPU_TARGETS=

for target in "${targets[@]}"; do
  cmake --build build-fuzz --target "fuzz_$target"
  mkdir -p "build-fuzz/corpus/$target"
  "build-fuzz/tests/bin/fuzz_$target" "-max_total_time=${FUZZ_SECONDS:-300}" -timeout=30 \
    -print_final_stats=1 "-artifact_prefix=build-fuzz/$target-" \
    "build-fuzz/corpus/$target" "build-fuzz/tests/fuzz/seeds/$target"
done
