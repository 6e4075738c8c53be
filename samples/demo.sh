#!/usr/bin/env bash
# The main job on the two small checkpoints beside this script.
# usage: demo.sh CKPT OUTPUT_FOLDER
set -euo pipefail
ckpt=$1 out=$2 samples=$(dirname "$0")
mkdir -p "$out"

show() {
  printf '\n$ ckpt %s\n' "$*"
  "$ckpt" "$@"
}

show diff "$samples/pretrained.pt" "$samples/finetuned.pt" || (($? == 1))  # 1 means that they differ
show inspect "$samples/finetuned.pt"
show shrink "$samples/finetuned.pt" -o "$out/small.pt" --force
