# shellcheck shell=bash disable=SC2154
# The toolchain of the packages, from conda-forge, for ./dev. See cmake/PortableToolchain.cmake.

portable_prefix=$PWD/build/portable-tools
portable_tools=(gxx_linux-64=12.4 sysroot_linux-64=2.28 python=3.10 libcurl)
# These are compiled in, or bundled. Later builds of Google Benchmark need a newer libstdc++.
portable_libraries=(
  spdlog=1.12 fmt=10.2 nlohmann_json=3.12 libhwy=1.1 cli11=2.3 benchmark=1.6.1
  zlib zstd-static liblzma-static bzip2 libiconv libarchive libopenssl-static
)

can_build_portably() { [[ $(uname -m) == x86_64 ]] && command -v micromamba >/dev/null; }

# conda_create FOLDER ARGUMENT...
conda_create() {
  micromamba create --quiet --yes --override-channels --channel conda-forge \
    --prefix "$portable_prefix/$1" "${@:2}" >&2
}

gather_notices() {
  local library unpacked
  mkdir "$portable_prefix/notices"
  for library in "${portable_libraries[@]%=*}"; do
    unpacked=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' \
      "$portable_prefix/toolchain/conda-meta/$library"-[0-9]*.json)
    cp -r "$unpacked/info/licenses" "$portable_prefix/notices/${library%-static}"
  done
}

install_portable_tools() {
  local stamp=$portable_prefix/installed-by
  if cmp -s tools/portable.sh "$stamp"; then return; fi
  echo "Installing the toolchain for glibc 2.28 (1 GB) in $portable_prefix" >&2
  rm -rf "$portable_prefix" build/portable
  conda_create toolchain "${portable_tools[@]}" "${portable_libraries[@]}"
  # It would give every binary its own folder as a run path.
  sed -i 's/%{!static:-rpath [^}]*}/--enable-new-dtags/' "$portable_prefix"/toolchain/lib/gcc/*/*/specs
  conda_create runtime --no-deps libstdcxx-ng=7.5
  gather_notices
  cp tools/portable.sh "$stamp"
}
