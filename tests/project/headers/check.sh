#!/usr/bin/env bash
# check.sh PREFIX: compiles our declarations of each vendor's interface against its headers there.
set -euo pipefail
shopt -s nullglob
here=$(dirname "$(readlink -f "$0")")
include=$(readlink -m "${1:?Name a prefix, such as /opt/rocm}/include")
checked=0 status=0

for header in hip/hip_runtime_api.h rocm_smi/rocm_smi.h rocblas/rocblas.h hipblaslt/hipblaslt.h; do
  vendor=${header%/*}
  if [[ ! -e $include/$header ]]; then
    echo "$vendor: not in $include"
    continue
  fi
  checked=$((checked + 1))
  # Only the vendors' folders are taken from there: a prefix such as /usr has a C library too.
  links=$(mktemp -d)
  ln -s "$include"/{hip,roc,libdrm}* "$links"
  if "${CXX-c++}" -std=c++20 -fsyntax-only -D__HIP_PLATFORM_AMD__ -D__HIP_DISABLE_CPP_FUNCTIONS__ \
    -I "$here/../../../src" -I "$here/../../../include" -isystem "$links" "$here/$vendor.cpp"; then
    echo "$vendor: our declarations agree"
  else
    echo "$vendor: our declarations DO NOT agree"
    status=1
  fi
  rm -r "$links"
done
((checked > 0 && status == 0))
