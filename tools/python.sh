# shellcheck shell=bash
# The Python environments that ./dev makes under build/. It needs tools/packages.sh.

python_tools=build/python-tools

# install_tools STAMP PIP_ARGUMENT...
install_tools() {
  if cmp -s tools/requirements.txt "$python_tools/$1"; then return; fi
  install_packages python3-venv
  { [[ -x $python_tools/bin/pip ]] || python3 -m venv $python_tools; } &&
    $python_tools/bin/pip install --quiet --disable-pip-version-check "${@:2}" &&
    cp tools/requirements.txt "$python_tools/$1"
}

install_python_tools() { install_tools requirements.txt -r tools/requirements.txt; }

# Prints nothing if it cannot be installed. CMake then warns, and builds all but the extension.
nanobind_dir() {
  if install_tools nanobind.txt -c tools/requirements.txt nanobind >&2; then
    $python_tools/bin/python -m nanobind --cmake_dir
  fi
}

# Prints the path of a Python with PyTorch, bitsandbytes and Transformers, after installing them.
# ROCD_TORCH_PYTHON names one to use instead, such as one with a ROCm PyTorch; empty means none.
torch_python() {
  local environment=build/python-torch pins=tools/requirements-torch.txt index recent
  if [[ -v ROCD_TORCH_PYTHON ]]; then
    echo "$ROCD_TORCH_PYTHON"
    return
  fi
  command -v python3 >/dev/null || install_packages python3 >&2
  # Only a Python that runs may be found too old. Any other failure must not drop the tests.
  recent=$(python3 -c 'import sys; print(sys.version_info >= (3, 11))') || return
  if [[ $recent != True ]]; then
    echo "Leaving out PyTorch: $pins needs Python 3.11. Set ROCD_TORCH_PYTHON to your own" >&2
    return
  fi
  if ! cmp -s $pins $environment/requirements.txt; then
    install_python_tools >&2
    echo "Installing PyTorch (4 GB) in $environment. Set ROCD_TORCH_PYTHON to use your own" >&2
    # uv unpacks several times faster than pip, but does not read pip's choice of mirror.
    index=${PIP_INDEX_URL:-$($python_tools/bin/pip config get global.index-url 2>/dev/null || true)}
    $python_tools/bin/uv venv --quiet --clear --python $python_tools/bin/python $environment
    $python_tools/bin/uv pip install --quiet --no-deps --python $environment/bin/python \
      ${index:+--default-index "$index"} -r $pins
    cp $pins $environment/requirements.txt
  fi
  echo "$PWD/$environment/bin/python"
}
