# shellcheck shell=bash
# What the tests of many ranks need besides PyTorch. Source common.sh first.

need_rank_tools() { need_packages openmpi-bin libfaketime time; }
