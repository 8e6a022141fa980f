#!/usr/bin/env bash
# Builds without each format and back end in turn, and then with pip from the working tree and from git.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
onnx=$root/examples/demo/shapes.onnx
fixtures=$root/tests/python/fixtures
# Beside build/, so that the sources' relative paths stay the same and ccache knows the objects.
build=$root/build-switches
scratch=$(mktemp -d)
trap 'rm -rf "$scratch" "$build"' EXIT
cd "$scratch"
unset PYTHONPATH
"${PYTHON:-python3}" -m zipfile --extract "$fixtures/keras.zip" .

# without "PARTS" REASON ARGUMENTS...: `stretto run ARGUMENTS` must then fail for that reason.
without() {
  local switches=() part
  for part in ONNX TORCH TENSORFLOW KERAS PADDLE CPU ONEDNN CUDA OPENCL; do
    switches+=("-DSTRETTO_BUILD_$part=$([[ " $1 " == *" $part "* ]] && echo OFF || echo ON)")
  done
  cmake -S "$root" -B "$build" -G Ninja -DSTRETTO_WERROR="${WERROR:-OFF}" "${switches[@]}" >/dev/null
  rm -f "$build"/libstretto_*.so
  cmake --build "$build" --parallel "${JOBS:-$(nproc)}" --target stretto_cli >log || { cat log >&2 && exit 1; }
  "$build/bin/stretto" build "$fixtures/version-1.stretto" --backend reference -o again.stretto >/dev/null
  { ! "$build/bin/stretto" run "${@:3}" 2>&1; } | grep -F "$2"
}

without ONNX "built without ONNX" "$onnx"
without TORCH "built without PyTorch" "$fixtures/exported.pt2"
without KERAS "built without Keras" images.h5
without "KERAS TENSORFLOW" "built without Keras, TensorFlow" "$fixtures/tensorflow/vision.pb"
without PADDLE "built without Paddle" "$fixtures/paddle-detection.pdmodel"
without "ONEDNN CUDA OPENCL" "built without it" "$onnx" --backend opencl
without CPU 'there is no back end "cpu"' "$onnx"

# CMake's own names for the compilers, where pip would give Python's, so that ccache knows the objects.
export CC=${CC:-cc} CXX=${CXX:-c++} SKBUILD_CMAKE_DEFINE="STRETTO_WERROR=${WERROR:-OFF}"
for source in "$root" "git+file://$root"; do
  "${PYTHON:-python3}" -m venv --clear venv
  venv/bin/pip install --quiet --no-cache-dir "$source"
  venv/bin/python -c 'import sys, stretto; print(stretto.load(sys.argv[1]))' "$onnx"
  venv/bin/stretto inspect "$onnx" >/dev/null
done
