# shellcheck shell=bash
# The real Python clients that the tests run on the simulated GPU. Source common.sh first.

SYSTEM_PYTHON=${SYSTEM_PYTHON:-/usr/bin/python3}
CLIENT_PACKAGES=(torch==2.10.0 numpy==2.2.6)

make_clients() {
  # Triton compiles its launcher against Python's headers.
  need_packages python3-venv python3-dev
  "$SYSTEM_PYTHON" -m venv "$1"
  "$1/bin/pip" install -q --no-compile "${CLIENT_PACKAGES[@]}"
}

need_clients() {
  once "$DOWNLOADS_DIR/clients" "${CLIENT_PACKAGES[*]}" make_clients "$DOWNLOADS_DIR/clients"
}
