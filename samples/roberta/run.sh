#!/usr/bin/env bash
# Pretrains a small RoBERTa, finetunes it on two tables, for classes and for multiple choice, and predicts.
set -euo pipefail

samples=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
program=$(realpath "${1:-$samples/../../build/bin/ckpt}")
work=${2:-$samples/../../build/roberta}

ckpt() { printf '\n$ ckpt %s\n' "$*"; "$program" "$@"; }

"$samples/make_text.sh" "$work/text"
cd "$work"
rm -rf pretrained classifier ranker

optimise=(--optimizer adam --adam-betas '(0.9, 0.98)' --lr-scheduler inverse_sqrt --warmup-updates 40 --clip-norm 1
  --no-epoch-checkpoints --log-format simple --log-interval 1000)
ckpt preprocess --only-source --trainpref text/train.txt --validpref text/valid.txt --destdir plain
ckpt train plain --task masked_lm --criterion masked_lm --arch roberta_base --encoder-layers 2 \
  --encoder-embed-dim 32 --encoder-ffn-embed-dim 64 --encoder-attention-heads 2 --dropout 0 --attention-dropout 0 \
  --tokens-per-sample 32 --sample-break-mode eos "${optimise[@]}" --lr 5e-3 --batch-size 32 --max-epoch 4 \
  --save-dir pretrained

# The tables take the model's dictionary. For a Hugging Face model, --hf-tokenizer FOLDER brings that.
tables=(--srcdict plain/dict.txt --text-column message)
ckpt preprocess "${tables[@]}" --label-column topic --destdir topics \
  --trainpref text/topics.train.csv --validpref text/topics.valid.csv --testpref text/topics.test.csv
ckpt preprocess "${tables[@]}" --option-columns a,b,c,d --label-column answer --destdir replies \
  --trainpref text/replies.train.csv --validpref text/replies.valid.csv --testpref text/replies.test.csv

# Without --arch, the model's settings come from the checkpoint.
finetune=(--finetune-from-model pretrained/checkpoint_best.pt --init-token 0 --separator-token 2 --max-positions 32
  "${optimise[@]}" --lr 3e-3 --batch-size 16 --best-checkpoint-metric accuracy --maximize-best-checkpoint-metric)
ckpt train topics --task sentence_prediction --criterion sentence_prediction "${finetune[@]}" --max-epoch 3 \
  --save-dir classifier
# The last two flags give the same gradients in less memory, which a model of real size needs.
ckpt train replies --task sentence_ranking --criterion sentence_ranking "${finetune[@]}" --max-epoch 3 \
  --save-dir ranker --checkpoint-activations --recompute-choices

ckpt predict topics --path classifier/checkpoint_best.pt --output topics.tsv --force
ckpt predict replies --path ranker/checkpoint_best.pt --output replies.tsv --force
echo "hello , my radio was charged twice" | ckpt predict topics --path classifier/checkpoint_best.pt --input -
