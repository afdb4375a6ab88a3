# shellcheck shell=bash disable=SC2154
# Installs the benchmark's peers under build/, for ./dev. It needs tools/python.sh.

# Into a folder of their own, which leaves a user's ROCD_TORCH_PYTHON as it was.
install_blas_peers() {
  local prefix=$PWD/build/peers/blas pins=bench/peers/requirements.txt packages
  if ! cmp -s $pins "$prefix/requirements.txt"; then
    echo "Installing MKL, OpenBLAS and zentorch (1 GB) in $prefix" >&2
    install_python_tools
    rm -rf "$prefix"
    "$python_tools/bin/pip" install --quiet --disable-pip-version-check --no-deps \
      --prefix "$prefix" -r $pins || return 0
    cp $pins "$prefix/"
  fi
  packages=("$prefix"/lib*/python*/site-packages)
  export PYTHONPATH=${packages[0]}${PYTHONPATH:+:$PYTHONPATH}
}

# conda-forge's Ollama has ggml's kernels for each generation of CPU. Its llama.cpp has no AVX.
install_ggml_peer() {
  local prefix=$PWD/build/peers/ggml
  [[ ! -v ROCD_BENCH_GGML ]] || return 0
  export ROCD_BENCH_GGML=$prefix/lib/ollama
  [[ ! -d $ROCD_BENCH_GGML ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "Leaving out ggml, which is installed with micromamba. Or set ROCD_BENCH_GGML" >&2
    return
  fi
  echo "Installing ggml in $prefix" >&2
  micromamba create --quiet --yes --no-deps --prefix "$prefix" --override-channels \
    --channel conda-forge 'ollama=0.24.0=cpu*' >&2 || true
}

# Installs only what the chosen cases need: on a GPU, nothing. A peer that cannot be installed
# becomes a note in its rows.
bench_with_peers() {
  local program=build/bin/rocm_dispatch_bench wanted python=
  wanted=$($program --list "$@")
  [[ " $* " != *" --list "* ]] || wanted=
  if grep -qE ' (PyTorch|bitsandbytes|ggml|zentorch)' <<<"$wanted"; then python=$(torch_python); fi
  if grep -qE ' (OpenBLAS|zentorch)' <<<"$wanted"; then install_blas_peers; fi
  if grep -q ' ggml' <<<"$wanted"; then install_ggml_peer; fi
  local table=(--json build/bench.json)
  [[ ! $* =~ --benchmark_(format|list_tests) ]] || table=()
  $program --peers "${python:-python3}" "${table[@]}" "$@"
}
