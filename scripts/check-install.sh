#!/usr/bin/env bash
# Installs the wheel of `make dist`, and then the build itself, each in a clean place, and runs models with them.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
build=$(cd "${1:?name the build folder}" && pwd)
demo=$root/examples/demo
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH LD_LIBRARY_PATH

fail() { echo "$*" >&2 && exit 1; }
sees_the_star() { "$1" run "$demo/shapes.onnx" "$demo/star.png" --labels "$demo/labels.txt" --top 1 | grep -F '%  star'; }

echo "The wheel, built from the sdist:"
"${PYTHON:-python3}" -m venv --without-pip venv
"$build/venv/bin/python" -m pip --python venv/bin/python install --quiet --no-compile "$build"/dist/*.whl
sees_the_star venv/bin/stretto
# A Keras file needs the reader of HDF5, and the libraries that came with that.
venv/bin/python - "$root/tests/python/fixtures/keras.zip" <<'PYTHON'
import sys, zipfile
from importlib.resources import files

import stretto, stretto.compat.onnxruntime, stretto.compat.paddle, stretto.ray

print(stretto.load(zipfile.ZipFile(sys.argv[1]).read("images.h5")))
assert all(files(stretto).joinpath(name).is_file() for name in ("py.typed", "_native.pyi"))
PYTHON
# This machine has every library, so running here would not show that one is missing.
package=$(echo "$scratch"/venv/lib/python*/site-packages/stretto)
base='^\s(ld-linux|lib(c|m|dl|rt|pthread|resolv|z|gcc_s|stdc\+\+)\.so)'
if ldd "$package"/{*.so*,stretto-*,bin/*} | grep -F '=>' | grep -Fv "$package" | grep -Ev "$base" >&2; then
  fail "The wheel lacks these libraries."
fi

echo "The libraries, installed and then moved:"
cmake --install "$build" --prefix first --strip >/dev/null
mv first prefix
sees_the_star prefix/bin/stretto
cmake -S "$root/examples" -B examples -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix" >/dev/null
cmake --build examples >/dev/null
ctest --test-dir examples --output-on-failure --no-tests=error | grep -F '100% tests passed'

library=$(find "$scratch/prefix" -name libstretto.so)
export PKG_CONFIG_PATH=${library%/*}/pkgconfig
read -ra flags < <(pkg-config --cflags --libs stretto)
cc "$root/examples/embed.c" "${flags[@]}" -o embed
LD_LIBRARY_PATH=${library%/*} ./embed "$demo/shapes.onnx" | grep -x square

version=$(pkg-config --modversion stretto)
[[ $(readelf --dynamic embed) == *"[libstretto.so.${version%%.*}]"* ]] || fail "The soname lacks the major version."
declared=$(grep -oP '^STRETTO_API [^(]*\b\Kstretto_\w+(?=\()' prefix/include/stretto/stretto.h | sort)
exported=$(nm --dynamic --defined-only --just-symbols "$library" | sort)
diff <(echo "$declared") <(echo "$exported") || fail "The library must export just what its header declares."
size=$(stat --dereference --format %s "$library")
echo "libstretto.so has $size bytes, stripped."
((size < 10000000)) || fail "The library must stay under 10 MB."
