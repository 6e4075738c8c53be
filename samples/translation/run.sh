#!/usr/bin/env bash
# Pretrains a small translator of numbers, finetunes it on prices in fp16, shrinks it and translates with it.
set -euo pipefail

samples=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
program=$(realpath "${1:-$samples/../../build/bin/ckpt}")
work=${2:-$samples/../../build/translation}

ckpt() { printf '\n$ ckpt %s\n' "$*"; "$program" "$@"; }

"$samples/make_text.sh" "$work/text"
cd "$work"
rm -rf pretrained finetuned

# One dictionary serves both corpora.
for language in en de; do cat text/{numbers,prices}.train.$language >text/all.$language; done
ckpt preprocess -s en -t de --trainpref text/all --joined-dictionary --dict-only --destdir dictionary
shared=(-s en -t de --joined-dictionary --srcdict dictionary/dict.en.txt)
ckpt preprocess "${shared[@]}" --trainpref text/numbers.train --validpref text/numbers.valid --destdir numbers
ckpt preprocess "${shared[@]}" --trainpref text/prices.train --validpref text/prices.valid \
  --testpref text/prices.test --destdir prices

optimise=(--optimizer adam --adam-betas '(0.9, 0.98)' --lr 4e-3 --lr-scheduler inverse_sqrt --warmup-updates 60
  --clip-norm 1 --max-tokens 512 --no-epoch-checkpoints --log-format simple --log-interval 1000)
ckpt train numbers --arch transformer_tiny --encoder-normalize-before --decoder-normalize-before \
  --share-all-embeddings --dropout 0 "${optimise[@]}" --max-epoch 6 --save-dir pretrained
ckpt shrink pretrained/checkpoint_best.pt -o released.pt --force

# Without --arch, the model's settings come from the checkpoint.
ckpt train prices --finetune-from-model released.pt --fp16 --fp16-init-scale 8 "${optimise[@]}" --max-epoch 6 \
  --save-dir finetuned

ckpt diff released.pt finetuned/checkpoint_best.pt || (($? == 1)) # 1 means that they differ
ckpt shrink finetuned/checkpoint_best.pt -o prices.pt --force

ckpt generate prices --path prices.pt --quiet
echo "that is three hundred forty two euros ninety nine cents" | ckpt generate prices --path prices.pt --input -
