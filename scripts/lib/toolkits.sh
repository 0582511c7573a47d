# shellcheck shell=bash
# The CUDA toolkits that the tests build against, from NVIDIA's packages on PyPI.
# Source common.sh first.

SYSTEM_PYTHON=${SYSTEM_PYTHON:-/usr/bin/python3}
CUDA13_PACKAGES=(nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88
  nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85)
# The nvcc package of CUDA 12 holds no compiler, but has the crt/ headers.
CUDA12_PACKAGES=(nvidia-cuda-runtime-cu12==12.8.90 nvidia-cuda-nvcc-cu12==12.8.93)

# fetch_toolkit FOLDER PACKAGE...: merges the packages' trees (nvidia/*/) into FOLDER.
fetch_toolkit() {
  local folder=$1 part library
  shift
  need_packages python3-venv
  "$SYSTEM_PYTHON" -m venv "$folder/.pip"
  "$folder/.pip/bin/pip" install -q --no-deps --no-compile --target "$folder/.pip/tree" "$@"
  for part in "$folder"/.pip/tree/nvidia/*/; do
    cp -alf "$part." "$folder"
  done
  rm -rf "$folder/.pip"
  # Wheels cannot hold links; -lcudart needs the one, and nvcc looks in the other.
  library=$(cd "$folder/lib" && echo libcudart.so.*)
  ln -s "$library" "$folder/lib/libcudart.so"
  ln -s lib "$folder/lib64"
}

need_toolkits() {
  local parent=$DOWNLOADS_DIR/toolkits
  once "$parent/cuda13" "${CUDA13_PACKAGES[*]}" fetch_toolkit "$parent/cuda13" "${CUDA13_PACKAGES[@]}"
  once "$parent/cuda12" "${CUDA12_PACKAGES[*]}" fetch_toolkit "$parent/cuda12" "${CUDA12_PACKAGES[@]}"
}
