#!/usr/bin/env bash
# Installs the package into new virtual environments, from the working tree and from git, and uses it from elsewhere.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
demo=$root/examples/demo
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
# CMake's own names for the compilers, where pip would give Python's, so that ccache knows the objects.
export CC=${CC:-cc} CXX=${CXX:-c++}

for source in "$root" "git+file://$root"; do
  "${PYTHON:-python3}" -m venv --clear venv
  venv/bin/pip install --quiet --no-cache-dir "$source"
  venv/bin/python -c 'import sys, stretto; print(stretto.load(sys.argv[1]))' "$demo/shapes.onnx"
  venv/bin/stretto run "$demo/shapes.onnx" "$demo/star.png" --labels "$demo/labels.txt" --top 1 | grep -F '%  star'
done
