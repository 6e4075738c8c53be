#!/usr/bin/env bash
# Trains a small language model with adaptive input and softmax, and scores a test text with and without context.
set -euo pipefail

samples=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
program=$(realpath "${1:-$samples/../../build/bin/ckpt}")
work=${2:-$samples/../../build/language_model}

ckpt() { printf '\n$ ckpt %s\n' "$*"; "$program" "$@"; }

"$samples/make_text.sh" "$work/text"
cd "$work"
rm -rf checkpoints

ckpt preprocess --only-source --trainpref text/train.txt --validpref text/valid.txt --testpref text/test.txt \
  --destdir data

# A batch is --max-tokens / --tokens-per-sample = 8 samples. The preset ties the adaptive input to the softmax.
ckpt train data --task language_modeling --arch transformer_lm_wiki103 --criterion adaptive_loss \
  --decoder-layers 2 --decoder-embed-dim 48 --decoder-ffn-embed-dim 96 --decoder-attention-heads 4 \
  --adaptive-input-cutoff 16 --adaptive-softmax-cutoff 16 --adaptive-input-factor 2 --adaptive-softmax-factor 2 \
  --dropout 0 --attention-dropout 0 --activation-dropout 0 --adaptive-softmax-dropout 0 --decoder-learned-pos \
  --tokens-per-sample 25 --max-tokens 200 --optimizer adam --adam-betas '(0.9, 0.98)' --lr 5e-3 \
  --lr-scheduler inverse_sqrt --warmup-updates 100 --clip-norm 1 --max-epoch 4 --no-epoch-checkpoints \
  --log-format simple --log-interval 1000
ckpt shrink checkpoints/checkpoint_best.pt -o diary.pt --force

# A sample's first words have nothing to go on, unless the window shows them what came before.
ckpt eval-lm data --path diary.pt --log-format simple
ckpt eval-lm data --path diary.pt --log-format simple --context-window 12
