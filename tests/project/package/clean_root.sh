#!/usr/bin/env bash
# Tries the committed tree as a newcomer would, in Debian roots that start with nothing installed.
set -euo pipefail

usage() {
  cat <<'END'
Usage, as root: tests/project/package/clean_root.sh FOLDER [STEP...]

Steps, all by default:
  bootstrap  Make a root in FOLDER, with a copy of HEAD
  no_sudo    An ordinary user without sudo is told what to install
  readme     ./dev run and ./dev test
  package    ./dev package; then delete the build folder
  sources    Use FetchContent, and pip on a git URL
  binaries   Use the tarball, the wheel and the .deb, in a second root without the build packages

ROCD_ROOT_SUITE=trixie takes Debian 13, instead of 12. Each needs its own FOLDER.
ROCD_ROOT_USER=root works as root, instead of as an ordinary user with sudo.
ROCM_DISPATCH_GPU_TARGETS, ROCD_TORCH_PYTHON and proxy settings are passed on.
END
}

(($# > 0 && EUID == 0)) || { usage >&2 && exit 2; }
checkout=$(git -C "$(dirname "$(readlink -f "$0")")" rev-parse --show-toplevel)
folder=$(realpath -m "$1")
shift
user=${ROCD_ROOT_USER:-newcomer}
source=/srv/rocm_dispatch
consumer=$source/tests/project/package/consumer
root=$folder/build

# inside USER SCRIPT: runs it in $root, whose mounts and processes end with it.
inside() {
  local home=/home/$1 settings name
  [[ $1 != root ]] || home=/root
  mapfile -t settings < <(env | grep -iE '^([a-z]+_proxy|HF_\w+|PIP_INDEX_URL|ROCD_TORCH_PYTHON|ROCM_DISPATCH_GPU_TARGETS)=')
  # A proxy may need this machine's certificates.
  cp /etc/ssl/certs/ca-certificates.crt "$root/srv/certificates.crt"
  for name in PIP_CERT SSL_CERT_FILE REQUESTS_CA_BUNDLE; do
    settings+=("$name=/srv/certificates.crt")
  done
  # shellcheck disable=SC2016
  unshare --mount --pid --fork sh -ec '
    mount --bind "$0" "$0" && mount -t proc proc "$0/proc"
    mount --rbind /dev "$0/dev" && mount --rbind /sys "$0/sys"
    exec chroot "$@"' "$root" "--userspec=$1:$1" "$root" \
    env -i -C "$home" "HOME=$home" PATH=/usr/sbin:/usr/bin "${settings[@]}" bash -euc "$2"
}

install() {
  inside root "apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends $* >/dev/null"
}

# Each consumer checks its own numbers. This shows that it got as far as the last.
expect_answers() {
  local said
  said=$(inside "$user" "$1")
  echo "$said"
  grep -q '^nf4 by builtin-' <<<"$said"
}

new_root() {
  if [[ ! -d $folder/base ]]; then
    debootstrap --variant=minbase "${ROCD_ROOT_SUITE:-bookworm}" "$folder/base.partial" >/dev/null
    mv "$folder/base.partial" "$folder/base"
  fi
  rm -rf --one-file-system "$root"
  cp -a "$folder/base" "$root"
  inside root "useradd --create-home newcomer"
  git clone --quiet --no-hardlinks "$checkout" "$root$source"
  inside root "chown -R $user: $source"
}

bootstrap() {
  mkdir -p "$folder"
  new_root
}

no_sudo() {
  local said
  if said=$(inside newcomer "$source/dev run" 2>&1); then return 1; fi
  echo "$said"
  grep -q 'apt-get install .* cmake' <<<"$said"
}

readme() {
  if [[ $user != root ]]; then
    install sudo
    echo "$user ALL=(ALL) NOPASSWD: ALL" >"$root/etc/sudoers.d/$user"
  fi
  inside "$user" "cd $source; ./dev run; ./dev test"
}

package() {
  inside "$user" "cd $source; umask 077; ./dev package; rm -rf build"
}

sources() {
  install git
  expect_answers "rm -rf fetched
    cmake -S $consumer -B fetched -DGIT_URL=file://$source -DGIT_TAG=\$(git -C $source rev-parse HEAD) \
      -DROCM_DISPATCH_GPU_TARGETS=\"\${ROCM_DISPATCH_GPU_TARGETS-all}\"
    cmake --build fetched -j \$(nproc) >/dev/null
    fetched/consumer
    cmake --install fetched --prefix installed >/dev/null; rm -rf fetched
    installed/bin/consumer"
  expect_answers "python3 -m venv --clear from-git
    from-git/bin/pip install --quiet numpy git+file://$source
    from-git/bin/rocm-dispatch check
    from-git/bin/python $consumer/main.py"
}

binaries() {
  local built=$root$source/dist root=$folder/bare
  new_root
  cp -r "$built" "$root/srv/dist"
  chmod -R a+rX "$root/srv/dist"
  # Before anything is installed, so that only the C and C++ runtimes are there.
  inside "$user" "tar xf /srv/dist/*.tar.gz; mv rocm-dispatch-* moved
    moved/bin/rocm-dispatch check
    moved/bin/rocm-dispatch fetch --list >/dev/null"

  install gcc libc6-dev pkg-config python3-venv
  expect_answers "export PKG_CONFIG_PATH=\$PWD/moved/lib/pkgconfig
    cc $consumer/main.c \$(pkg-config --cflags --libs rocm_dispatch) -Wl,-rpath,\$PWD/moved/lib
    ./a.out; rm -r moved"
  expect_answers "python3 -m venv from-wheel
    from-wheel/bin/pip install --quiet numpy /srv/dist/*.whl
    from-wheel/bin/rocm-dispatch check
    from-wheel/bin/python $consumer/main.py"
  install '/srv/dist/*.deb'
  expect_answers "rocm-dispatch check; cc $consumer/main.c -lrocm_dispatch; ./a.out"
}

(($# > 0)) || set -- bootstrap no_sudo readme package sources binaries
for step in "$@"; do
  printf '\n==== %s\n' "$step"
  case $step in
    bootstrap | no_sudo | readme | package | sources | binaries) "$step" ;;
    *) usage >&2 && exit 2 ;;
  esac
done
printf '\nPassed: %s\n' "$*"
