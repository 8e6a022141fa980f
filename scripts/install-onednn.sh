#!/usr/bin/env bash
# Installs conda-forge's threadpool build of oneDNN below the named build folder, for the optional onednn back end.
set -euo pipefail

prefix=$(realpath -m "$1/onednn")
package="onednn==3.13.4=threadpool*"

[[ $(cat "$prefix/installed" 2>/dev/null) != "$package" ]] || exit 0
if [[ $(uname -m) != x86_64 ]] || ! command -v micromamba >/dev/null; then
  echo "oneDNN is installed with micromamba, on x86-64 only. Going on without the onednn back end." >&2
  exit 0
fi

echo "Installing $package"
rm -rf "$prefix"
# It depends only on the C and C++ libraries, and a process can have just one of each: the system's.
if ! micromamba create --yes --quiet --no-deps --prefix "$prefix" --channel conda-forge "$package"; then
  echo "Going on without the onednn back end." >&2
  exit 0
fi
library=$(realpath "$prefix/lib/libdnnl.so")
if [[ $(ldd "$library" 2>&1) == *CXXABI_1.3.15*"not found"* ]]; then
  "${PYTHON:-python3}" "$(dirname "$0")/older_libstdcxx.py" "$library"
fi
echo "$package" >"$prefix/installed"
