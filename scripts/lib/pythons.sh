# shellcheck shell=bash
# The interpreters that the Python stack reader is tested on. Source common.sh first.

# Installs each under $DOWNLOADS_DIR/pythons/NAME. 3.8 is there to be refused.
need_pythons() {
  local version folder=$DOWNLOADS_DIR/pythons
  for version in 3.8 3.9 3.10 3.11 3.12; do
    conda_environment "$folder/$version" "python=$version.*=*_cpython"
  done
  for version in 3.13 3.14; do
    conda_environment "$folder/$version" "python=$version.*=*_cp${version/./}"
    conda_environment "$folder/${version}t" "python=$version.*=*_cp${version/./}t"
  done
  conda_environment "$folder/3.15" "python=3.15.*=*_cp315"
}
