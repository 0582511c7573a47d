# shellcheck shell=bash
# Sourced by every script: where things are, and how packages get installed.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD_DIR=${BUILD_DIR:-$ROOT/build}
# Downloads (toolkits, interpreters, clients), which several builds can share.
DOWNLOADS_DIR=${DOWNLOADS_DIR:-$ROOT/build}
export BUILD_DIR DOWNLOADS_DIR

say() { printf '%s\n' "$*" >&2; }

die() {
  say "${0##*/}: $*"
  exit 2
}

# Installs those of the given Debian packages that are missing.
need_packages() {
  local package missing=() sudo=()
  if ! command -v dpkg-query >/dev/null; then
    say "This is not Debian or Ubuntu, so these packages are taken to be installed: $*"
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "run this as root first: apt-get install ${missing[*]}"
    sudo=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# once FOLDER RECIPE COMMAND...: runs COMMAND to fill FOLDER, unless that was done with this RECIPE.
once() {
  local folder=$1 recipe=$2
  shift 2
  [[ -f $folder/.recipe && $(<"$folder/.recipe") == "$recipe" ]] && return
  say "Fetching $recipe"
  rm -rf "$folder"
  mkdir -p "$(dirname "$folder")"
  "$@" >&2
  printf '%s\n' "$recipe" >"$folder/.recipe"
}

# conda_environment FOLDER PACKAGE...
conda_environment() {
  local folder=$1
  shift
  command -v micromamba >/dev/null ||
    die "these tests take packages from conda-forge, and need micromamba on the PATH"
  once "$folder" "$*" conda_create "$folder" "$@"
}

# micromamba's own -q would also hide why it failed.
conda_create() {
  local output
  output=$(micromamba create -y -p "$1" --override-channels -c conda-forge "${@:2}" 2>&1) ||
    die "$output"
}
