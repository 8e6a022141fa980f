#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages of the named groups that are missing. Of A|B, B is for a system without A.
set -euo pipefail

declare -A groups=(
  [build]="g++ cmake ninja-build ccache pkgconf libhwy-dev libprotozero-dev libfmt-dev nlohmann-json3-dev
           libcli11-dev libzip-dev libpng-dev libjpeg-dev zlib1g-dev libhdf5-dev ocl-icd-opencl-dev libclblast-dev
           libflatbuffers-dev flatbuffers-compiler libxxhash-dev"
  [test]="libgtest-dev libgmock-dev python3-dev python3-venv git pocl-opencl-icd graphviz"
  [lint]="clang-format-19 clang-tidy-22|clang-tidy-19"
  [sanitizers]="clang-19 libclang-rt-19-dev llvm-19"
  [emulation]="qemu-user"
  [aarch64]="g++-aarch64-linux-gnu googletest qemu-user"
)

wanted=()
for group in "$@"; do
  for package in ${groups[$group]:?is not a group of packages}; do wanted+=("$package"); done
done

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt; assuming that it has the equivalents of: ${wanted[*]}" >&2
  exit 0
fi

is_installed() { [[ $(dpkg-query --show --showformat='${db:Status-Abbrev}' "$1" 2>/dev/null) == ?i* ]]; }
available() { apt-cache show "${1%|*}" &>/dev/null && echo "${1%|*}" || echo "${1#*|}"; }

missing=()
for package in "${wanted[@]}"; do
  is_installed "${package%|*}" || is_installed "${package#*|}" || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "sudo is missing, so run this as root: apt-get install ${missing[*]#*|}" >&2
    exit 1
  fi
  as_root=(sudo)
fi
"${as_root[@]}" apt-get update -qq || echo "Going on with the package lists that could be updated." >&2
for i in "${!missing[@]}"; do missing[i]=$(available "${missing[i]}"); done
echo "Installing ${missing[*]}"
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
