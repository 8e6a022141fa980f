#!/usr/bin/env bash
# Writes an sdist into BUILD/dist, and builds from it a wheel that holds every library that it needs.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
build=$(cd "${1:?name the build folder}" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
rm -rf "$build/dist"
export PATH=$build/venv/bin:$PATH

# Shows a command's output only if it fails.
quietly() { "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2 && return 1; }; }

quietly python -m build --no-isolation --sdist --outdir "$build/dist" "$root"
mkdir "$scratch/source"
tar --extract --file "$build"/dist/*.tar.gz --directory "$scratch/source" --strip-components 1

# ccache has every object from the ordinary build, provided that the compilers' names, the flags and the relative paths
# are the same. So nanobind is copied to the place that it has there.
cd "$scratch/source"
nanobind=$(realpath --relative-to "$build" "$(python -m nanobind --cmake_dir)/..")
mkdir -p "build/$nanobind"
cp -RT "$build/$nanobind" "build/$nanobind"
export CC=${CC:-cc} CXX=${CXX:-c++} CCACHE_STATSLOG=$scratch/ccache.log
quietly python -m build --no-isolation --wheel --outdir "$scratch" -C build-dir=build \
  -C "cmake.define.STRETTO_WERROR=${WERROR:-OFF}" -C "cmake.define.nanobind_DIR=$PWD/build/$nanobind/cmake"
if [[ -f $CCACHE_STATSLOG ]]; then
  echo "The compiler cache lacked $(grep -c '^cache_miss' "$CCACHE_STATSLOG") of $(grep -c '^#' "$CCACHE_STATSLOG") objects."
fi

quietly auditwheel repair --wheel-dir "$build/dist" "$scratch"/*.whl
du --human-readable "$build"/dist/*
