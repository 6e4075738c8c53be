#!/usr/bin/env bash
# From raw Multi30k to a served English-German translator: learns a vocabulary, trains, and translates with the
# checkpoint alone, then with transformers and CTranslate2.
#
# usage: run.sh TEXT [CKPT] [WORK]
#   TEXT     data/task1/raw of https://github.com/multi30k/dataset, which is for research and education
#   UPDATES  how long to train (default 1500)
#   PYTHON   one with transformers, ctranslate2 and sentencepiece (default: that of ./dev)
set -euo pipefail

samples=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
text=$(realpath "${1:?name the folder that has train.en.gz}")
program=$(realpath "${2:-$samples/../../build/bin/ckpt}")
work=${3:-$samples/../../build/multi30k}
python=(${PYTHON:+"$PYTHON"})
((${#python[@]})) || python=("$samples/../../dev" python)

ckpt() { printf '\n$ ckpt %s\n' "$*" >&2; "$program" "$@"; }

mkdir -p "$work"
cd "$work"
rm -rf data-bin checkpoints huggingface ctranslate2

ckpt preprocess -s en -t de --trainpref "$text/train" --validpref "$text/val" --learn-sentencepiece 4000
ckpt train data-bin --arch transformer --encoder-layers 2 --decoder-layers 2 --encoder-embed-dim 128 \
  --encoder-ffn-embed-dim 512 --encoder-attention-heads 4 --decoder-attention-heads 4 \
  --encoder-normalize-before --decoder-normalize-before --share-all-embeddings \
  --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --optimizer adam --adam-betas '(0.9, 0.98)' \
  --lr 5e-3 --lr-scheduler inverse_sqrt --warmup-updates 100 --clip-norm 1 --max-tokens 1024 \
  --max-update "${UPDATES:-1500}" --no-epoch-checkpoints --log-format simple
rm -r data-bin

# The three search a beam by different rules, so they are compared on the likeliest token at each step.
gzip -dc "$text/test_2016_flickr.en.gz" >test.en
ckpt interactive --path checkpoints/checkpoint_best.pt --plain --beam 1 --max-len-b 100 --buffer-size 1000 \
  --batch-size 100 <test.en >ckpt.de
gzip -dc "$text/test_2016_flickr.de.gz" >test.de
ckpt score --sys ckpt.de --ref test.de --sacrebleu
paste -d '\n' test.en ckpt.de | sed -n 1,6p

ckpt convert checkpoints/checkpoint_best.pt --to huggingface -o huggingface
ckpt convert checkpoints/checkpoint_best.pt --to ctranslate2 -o ctranslate2
"${python[@]}" "$samples/serve.py" "$PWD"
