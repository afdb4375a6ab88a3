# shellcheck shell=bash disable=SC2034
# The Debian and Ubuntu packages that ./dev installs, and how.

build_packages=(
  g++ cmake ninja-build pkg-config ccache help2man python3 python3-dev python3-venv
  libspdlog-dev nlohmann-json3-dev libzstd-dev zlib1g-dev liblzma-dev libhwy-dev libbenchmark-dev
  libcli11-dev libcurl4-openssl-dev libarchive-dev libssl-dev nettle-dev libbz2-dev
)

# The tests load the real HIP runtime and ROCm SMI, and check our declarations against their headers.
test_packages=(
  libgtest-dev libgmock-dev libdlpack-dev libamdhip64-dev librocm-smi-dev libopenblas0-pthread
  make binutils abigail-tools openssl
)

# For the .deb's list of dependencies.
packaging_packages=(dpkg-dev file)

# Newest first. The sources are formatted and linted with the first.
llvm_versions=(22 21 20 19)

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# apt_as_root PACKAGES APT_ARGUMENT...
# PACKAGES is what the job lacks. An ordinary user hears of them before sudo asks for anything.
apt_as_root() {
  local packages=$1 apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq "${@:2}")
  if ((EUID == 0)); then
    "${apt[@]}"
    return
  fi
  echo "./dev needs sudo for \"apt-get $2\", in order to install: $packages" >&2
  if command -v sudo >/dev/null && sudo true; then
    sudo "${apt[@]}"
  else
    echo "sudo is not available. As root, run this, and then ./dev again:" >&2
    echo "  apt-get update && apt-get install --no-install-recommends $packages" >&2
    exit 1
  fi
}

update_package_lists() {
  [[ -z ${lists_are_fresh-} ]] || return 0
  apt_as_root "$*" update >&2 ||
    echo "Some package lists could not be updated; trying those at hand" >&2
  lists_are_fresh=1
}

# Sets the array `missing`.
find_missing() {
  local package
  missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
}

install_packages() {
  if ! has_apt; then
    echo "./dev installs packages on Debian and Ubuntu only. It assumes equivalents of: $*" >&2
    return 0
  fi
  local missing
  find_missing "$@"
  ((${#missing[@]} > 0)) || return 0
  update_package_lists "${missing[@]}"
  ((EUID != 0)) || echo "Installing ${missing[*]}" >&2
  apt_as_root "${missing[*]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Prints the newest version of an LLVM package that the distribution offers, or nothing.
newest_version() {
  local version
  has_apt || return 0
  is_installed "$1-${llvm_versions[0]}" || apt-cache show "$1" >/dev/null 2>&1 ||
    update_package_lists "$1"
  for version in "${llvm_versions[@]}"; do
    if is_installed "$1-$version" || apt-cache show "$1-$version" >/dev/null 2>&1; then
      echo "$version"
      return
    fi
  done
}

# Installs the newest clang-format or clang-tidy, and prints its command.
install_newest() {
  local version
  version=$(newest_version "$1")
  install_packages "$1${version:+-$version}"
  echo "$1${version:+-$version}"
}

# Installs the packages named and the GPU compiler together, so that sudo is asked for once.
# Without a compiler, CMake says what is missing and builds the rest.
install_with_gpu_compiler() {
  local version missing
  if has_apt; then
    find_missing "$@"
    ((${#missing[@]} == 0)) || update_package_lists "${missing[@]}"
  fi
  version=$(newest_version clang)
  install_packages "$@" ${version:+"clang-$version" "lld-$version" "llvm-$version"}
}
