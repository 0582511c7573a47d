#!/usr/bin/env bash
# Usage: build_hip.sh SOURCE OUTPUT DEPFILE [FLAG...]
# Builds the program OUTPUT with hipcc, and OUTPUT.twin, which runs its kernels on the simulator.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
source=$1 output=$2 depfile=$3
shift 3

# With no AMD driver loaded, hipcc cannot tell the platform by itself.
HIP_PLATFORM=amd hipcc --offload-arch=gfx1030 -std=c++17 -g -O1 "$@" \
  -MD -MF "$depfile" -MT "$output" "$source" -o "$output"
# HIP's header exports its templates, which without -fno-weak would keep host code in the twin.
"$here/../twin/build.py" "$source" "$output.twin" -fno-weak -include "$here/twin.h" "$@"
