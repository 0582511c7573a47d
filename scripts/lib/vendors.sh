# shellcheck shell=bash
# NVIDIA's and AMD's real headers and libraries, which tests/preload/abi holds the hook tables against.
# Source common.sh and toolkits.sh first. Those tests also need the toolkits, and the clients for
# cuBLAS and for the HIP 7 headers that Triton carries.

# The oldest and the newest CUDA that the tables claim.
CUDA11_PACKAGES=(nvidia-cuda-runtime-cu11==11.8.89 nvidia-cuda-nvcc-cu11==11.8.89)
CUDA_NEWEST_PACKAGES=(nvidia-cuda-runtime==13.5.37 nvidia-cuda-crt==13.5.37)

# conda_files FOLDER PACKAGE...: the packages alone, without what they depend on.
conda_files() {
  conda_environment "$1" --no-deps "${@:2}"
}

need_vendors() {
  local parent=$DOWNLOADS_DIR/vendors
  need_packages libamdhip64-dev
  once "$parent/cuda11" "${CUDA11_PACKAGES[*]}" fetch_toolkit "$parent/cuda11" "${CUDA11_PACKAGES[@]}"
  once "$parent/cuda-newest" "${CUDA_NEWEST_PACKAGES[*]}" \
    fetch_toolkit "$parent/cuda-newest" "${CUDA_NEWEST_PACKAGES[@]}"
  conda_files "$parent/cuda12-static" cuda-cudart-static_linux-64=12.9.79
  conda_files "$parent/driver" cuda-compat-impl=595.45.04
  conda_environment "$parent/hip6" hip-runtime-amd=6.3.3
}
