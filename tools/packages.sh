# shellcheck shell=bash disable=SC2034
# The Debian and Ubuntu packages that ./dev installs, and how.

build_packages=(
  g++ cmake ninja-build pkg-config ccache python3
  libspdlog-dev nlohmann-json3-dev libeigen3-dev libelf-dev libzstd-dev zlib1g-dev libhwy-dev
  libcli11-dev libcurl4-openssl-dev libarchive-dev libssl-dev
)

# The tests load the real HIP runtime and ROCm SMI, and check our declarations against their headers.
test_packages=(
  libgtest-dev libgmock-dev libdlpack-dev libamdhip64-dev librocm-smi-dev libopenblas0-pthread
  binutils openssl
)

# Newest first. The sources are formatted and linted with the first.
llvm_versions=(22 21 20 19)

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# as_root REASON COMMAND...
as_root() {
  local reason=$1
  shift
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    echo "./dev needs sudo to $reason" >&2
    sudo "$@"
  else
    echo "./dev needs to $reason, and there is no sudo. As root, run: $*" >&2
    exit 1
  fi
}

update_package_lists() {
  [[ -z ${lists_are_fresh-} ]] || return 0
  as_root "update the package lists, in order to install $*" apt-get update -qq >&2 ||
    echo "Some package lists could not be updated; trying those at hand" >&2
  lists_are_fresh=1
}

install_packages() {
  if ! has_apt; then
    echo "./dev installs packages on Debian and Ubuntu only. It assumes equivalents of: $*" >&2
    return 0
  fi
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  update_package_lists "${missing[@]}"
  as_root "install ${missing[*]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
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

# Without one, CMake says what is missing and builds the rest.
install_gpu_compiler() {
  local version
  version=$(newest_version clang)
  [[ -z $version ]] || install_packages "clang-$version" "lld-$version" "llvm-$version"
}
