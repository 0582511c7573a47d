# shellcheck shell=bash
# The real Python clients that the tests run on the simulated GPU. Source common.sh first.

SYSTEM_PYTHON=${SYSTEM_PYTHON:-/usr/bin/python3}
# PyTorch pins Triton and cuda-bindings.
TORCH_PACKAGES=(torch==2.10.0 numpy==2.2.6)
NUMBA_PACKAGES=(numba-cuda==0.30.4 numba==0.68.1 cuda-core==0.6.0
  nvidia-cuda-nvcc-cu12==12.8.93 nvidia-cuda-cccl-cu12==12.8.90)
TRANSFORMERS_PACKAGES=(transformers==5.17.0)
PYCUDA_PACKAGES=(pycuda=2025.1.2 python=3.10)
QUADRANTS_PACKAGES=(quadrants==1.3.3 numpy==2.2.6)
NOTEBOOK_PACKAGES=(ipykernel==7.4.0 ipython==9.19.1 jupyter-client==8.10.0 pytest==9.2.0
  pytest-xdist==3.9.0)

# install_torch FOLDER PACKAGE...
install_torch() {
  # Triton compiles its launcher against Python's headers.
  need_packages python3-venv python3-dev
  "$SYSTEM_PYTHON" -m venv "$1"
  "$1/bin/pip" install -q --no-compile "${@:2}"
}

# add_client STAMP PACKAGE...: into the environment that holds STAMP, beside PyTorch.
add_client() {
  "${1%/*}/bin/pip" install -q --no-compile "${TORCH_PACKAGES[@]}" "${@:2}"
  mkdir "$1"
}

install_quadrants() {
  "$SYSTEM_PYTHON" -m venv "$1"
  "$1/bin/pip" install -q --no-compile "${QUADRANTS_PACKAGES[@]}"
  # It links its kernels with ROCm's ld.lld, and one before 19 does not know its code objects.
  mkdir -p "$1/rocm/llvm/bin"
  ln -s /usr/bin/ld.lld-19 "$1/rocm/llvm/bin/ld.lld"
}

# need_other_torch VERSION: into $DOWNLOADS_DIR/torch-VERSION.
need_other_torch() {
  local folder=$DOWNLOADS_DIR/torch-$1 packages=("torch==$1" "${TORCH_PACKAGES[@]:1}")
  once "$folder" "${packages[*]}" install_torch "$folder" "${packages[@]}"
}

install_notebook() {
  "$SYSTEM_PYTHON" -m venv "$1"
  "$1/bin/pip" install -q --no-compile "${NOTEBOOK_PACKAGES[@]}"
}

# In steps, so that a new pin for another client does not fetch PyTorch's gigabytes again.
need_clients() {
  local folder=$DOWNLOADS_DIR/clients
  once "$folder" "${TORCH_PACKAGES[*]}" install_torch "$folder" "${TORCH_PACKAGES[@]}"
  once "$folder/.numba" "${NUMBA_PACKAGES[*]}" add_client "$folder/.numba" "${NUMBA_PACKAGES[@]}"
  once "$folder/.transformers" "${TRANSFORMERS_PACKAGES[*]}" \
    add_client "$folder/.transformers" "${TRANSFORMERS_PACKAGES[@]}"
  conda_environment "$DOWNLOADS_DIR/pycuda" "${PYCUDA_PACKAGES[@]}"
  once "$DOWNLOADS_DIR/notebook" "${NOTEBOOK_PACKAGES[*]}" install_notebook "$DOWNLOADS_DIR/notebook"
  need_packages lld-19
  once "$DOWNLOADS_DIR/quadrants" "${QUADRANTS_PACKAGES[*]}" \
    install_quadrants "$DOWNLOADS_DIR/quadrants"
}
