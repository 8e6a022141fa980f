#!/usr/bin/env bash
# Checks a bundle's size, and that a copy of it elsewhere is complete and passes on OpenCL.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bundle="$scratch/moved here"
cp -R "${1:?name the bundle}" "$bundle"
cd "$scratch"

size=$(du --summarize --bytes "$bundle" | cut -f 1)
if ((size >= 40000000)); then
  echo "The bundle has $size bytes; it must stay under 40 MB." >&2
  exit 1
fi

# This machine has every library, so running here would not show that one is missing.
base='/(ld-linux[^/]*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so[.0-9]*) '
if LD_LIBRARY_PATH=$bundle/stretto:$bundle/lib ldd "$bundle"/stretto/{*.so,backends_test} "$bundle"/nanobind_backend/*.so |
  grep -F '=>' | grep -Fv "$bundle" | grep -Ev "$base" >&2; then
  echo "The bundle lacks these libraries." >&2
  exit 1
fi

unset PYTHONPATH
"$bundle/run" opencl || { tail -n 30 gpu-logs/*.log >&2 && exit 1; }
