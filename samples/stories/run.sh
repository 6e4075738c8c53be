#!/usr/bin/env bash
# Trains a small story model, fuses a second one with it, and samples stories for new prompts.
set -euo pipefail

samples=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
program=$(realpath "${1:-$samples/../../build/bin/ckpt}")
work=${2:-$samples/../../build/stories}

ckpt() { printf '\n$ ckpt %s\n' "$*"; "$program" "$@"; }

"$samples/make_text.sh" "$work/text"
cd "$work"
rm -rf first fused

ckpt preprocess -s prompt -t story --trainpref text/train --validpref text/valid --testpref text/test --destdir data

train=(train data --arch fconv_self_att_wp --encoder-embed-dim 32 --decoder-embed-dim 32 --decoder-out-embed-dim 32
  --encoder-layers '[(32, 3)]' --decoder-layers '[(32, 4)] * 2' --multihead-self-attention-nheads 2
  --optimizer nag --lr 0.25 --momentum 0.9 --clip-norm 0.5 --lr-scheduler reduce_lr_on_plateau --max-tokens 500
  --no-epoch-checkpoints --log-format simple --log-interval 1000)
ckpt "${train[@]}" --max-epoch 3 --save-dir first

# The first model stays frozen, and the second learns what that one missed.
ckpt "${train[@]}" --max-epoch 1 --save-dir fused --pretrained True --pretrained-checkpoint first/checkpoint_best.pt

ckpt generate data --path fused/checkpoint_best.pt --beam 1 --sampling --sampling-topk 10 --temperature 0.8 |
  grep -v '^[HPT]-'
