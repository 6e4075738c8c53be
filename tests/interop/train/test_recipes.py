"""The commands of fairseq's examples run under fairseq's program names, or are refused with a reason.

They are read from the installed fairseq. Each keeps all its flags, and runs on made-up files under the
names that it uses. Flags are added only to shrink a model, and to end a run or a search early.
"""

import importlib.util
import os
import re
import subprocess
from pathlib import Path

import pytest
from test_launchers import free_port, launcher
from train_tools import BIN, ONE_THREAD, ROOT

EXAMPLES = Path(importlib.util.find_spec("fairseq").origin).parent / "examples"

SHELL = r"""set -euo pipefail
words() { for n in {1..24}; do echo "w$((n % 7)) w$((n % 5)) w$((n % 3))"; done; }
texts() { for file; do mkdir -p "$(dirname "$file")"; words >"$file"; done; }
labels() { for file; do mkdir -p "$(dirname "$file")"; printf '%.0s0\n1\n' {1..12} >"$file"; done; }
dictionary() { for file; do mkdir -p "$(dirname "$file")"; printf 'w%s 1\n' {0..6} >"$file"; done; }
pair() { # FOLDER SOURCE TARGET
  texts text."$2" text."$3"; dictionary known
  fairseq-preprocess -s "$2" -t "$3" --{train,valid,test}pref=text --{src,tgt}dict=known --destdir "$1"
}
single() { texts text; dictionary known
  fairseq-preprocess --only-source --{train,valid,test}pref=text --srcdict known --destdir "$1"; }
model() { # FILE FLAGS...
  fairseq-train "${@:2}" --max-tokens 99 --save-dir made; mkdir -p "$(dirname "$1")"
  mv made/checkpoint_last.pt "$1"; rm -r made
}
SHORT=(--max-update 1)
ENCODER=(--encoder-{embed,ffn-embed}-dim=16 --encoder-layers=1 --encoder-attention-heads=2)
DECODER=(--decoder-{embed,ffn-embed,output}-dim=16 --decoder-layers=1 --decoder-attention-heads=2)
fairseq-train() {
  local small
  case $* in
    *fconv_lm*) small=(--decoder-embed-dim 16 --decoder-layers '[(64, 3)]'
      --adaptive-softmax-cutoff 4,8) ;;
    *fconv*) small=(--{en,de}coder-embed-dim=16 --{en,de}coder-layers='[(16, 3)]'
      --decoder-out-embed-dim 16) ;;
    *lm_wiki103*) small=("${DECODER[@]}" --decoder-input-dim 16 --adaptive-{input,softmax}-cutoff=4,8) ;;
    *transformer_lm*) small=(--decoder-input-dim 16 "${DECODER[@]}" --decoder-layers "${LAYERS:-1}") ;;
    *roberta*) small=("${ENCODER[@]}") ;;
    *) small=("${ENCODER[@]}" "${DECODER[@]}") ;;
  esac
  rm -rf checkpoints/checkpoint_last.pt
  command fairseq-train "$@" "${small[@]}" "${SHORT[@]}"
}
fairseq-hydra-train() {
  command fairseq-hydra-train "$@" optimization.max_update=1 +checkpoint.save_dir=$RANDOM \
    +model.encoder_{embed,ffn_embed}_dim=16 +model.encoder_layers=1 +model.encoder_attention_heads=2
}
fairseq-generate() { command fairseq-generate "$@" --max-len-b 4; }
fairseq-interactive() { command fairseq-interactive "$@" --max-len-b 4; }
seq() { echo 00; }
SRC=de TGT=en LR=1e-5 MAX_SENTENCES=4 MAX_TOKENS=2048 NUM_CLASSES=2 TOTAL_NUM_UPDATES=9 WARMUP_UPDATES=2
SEED=1 UPDATE_FREQ=1 MAX_EPOCH=1 MAX_UPDATES=9
"""

MANY = "--task translation_multi_simple_epoch --encoder-langtok src --decoder-langtok"
PRE_NORM = "--encoder-normalize-before --decoder-normalize-before --layernorm-embedding"

# For each example: what must exist beforehand, and what must happen before a command that holds some text.
SETUP = {
    "translation": (
        """TEXT=text; texts text/{train,valid,test}.{de,en,fr} gen.out.{sys,ref}
        texts text/{train,valid{0..5}}.bpe.{de-en.{de,en},fr-en.{fr,en}}
        pair data-bin/wmt14.en-fr.newstest2014 en fr; ln -s wmt14_en_fr data-bin/fconv_wmt_en_fr
        model data-bin/wmt14.en-fr.fconv-py/model.pt data-bin/wmt14.en-fr.newstest2014 --arch fconv""",
        {},
    ),
    "scaling_nmt": (
        "TEXT=.; texts {train.tok.clean,newstest201{3,4}.tok}.bpe.32000.{en,de}",
        {"avg10": "cp checkpoints/checkpoint_last.pt checkpoint.avg10.pt"},
    ),
    "multilingual": (
        f"""path_2_data=data lang_list=langs lang_pairs=en-fr,en-cs source_lang=en target_lang=fr
        model=model.pt pretrained_model=model.pt; printf '%s\\n' en fr cs >langs
        pair data en fr; pair data en cs
        model model.pt data --arch transformer {MANY} {PRE_NORM} --langs en,fr,cs --lang-pairs $lang_pairs""",
        {},
    ),
    "m2m_100": (
        f"""src=en tgt=fr binarized_data_path=data_bin path_to_model=12b_last_chk_4_gpus.pt
        texts spm.en.fr.{{en,fr}} spm.de-fr.{{de,fr}}; dictionary {{data,model}}_dict.128k.txt
        pair data en fr; printf en-fr,de-fr | tee language_pairs{{,_small_models}}.txt
        model $path_to_model data --arch transformer {MANY} --langs de,en,fr --lang-pairs en-fr""",
        {},
    ),
    "flores101": (
        f"""texts spm.de-fr.{{de,fr}}; dictionary flores101_mm100_615M/dict.txt; pair data de fr
        printf de-fr,fr-de >flores101_mm100_615M/language_pairs.txt
        model flores101_mm100_615M/model.pt data --arch transformer {MANY} \\
          --langs de,fr --lang-pairs de-fr""",
        {},
    ),
    "mbart": (
        f"""SRC=en_XX TGT=ro_RO DATA=. TRAIN=train VALID=valid TEST=test DEST=. NAME=path_2_data DICT=dict.txt
        langs=en_XX,ro_RO PRETRAIN=model.pt model_dir=.
        texts {{train,valid,test}}.spm.{{en_XX,ro_RO}}
        fairseq-preprocess -s en_XX -t ro_RO --{{train,valid}}pref=train.spm --learn-sentencepiece 13 \\
          --destdir data
        cp data/dict.en_XX.txt dict.txt; cp data/tokenizer.en_XX/*.model sentence.bpe.model
        model model.pt data --arch mbart_large --task translation_from_pretrained_bart --langs $langs \\
          {PRE_NORM}""",
        {},
    ),
    "backtranslation": (
        """TEXT=. CHECKPOINT_DIR=run DATABIN=data-bin/wmt18_en_de MODEL=run/checkpoint_best.pt
        SRCLANG=de TGTLANG=en TMP_REF=train.en
        texts {train,valid,test,bt_data}.{en,de} bpe.monolingual.dedup.00.de
        mkdir backtranslation_output data-bin; ln -s wmt18_en_de data-bin/wmt18_en_de_para_plus_bt""",
        {"--source-lang de --target-lang en --arch": "rm -r run", "plus_bt": "CHECKPOINT_DIR=again"},
    ),
    "stories": (
        "TEXT=.; texts {train,valid,test}.wp_{source,target}",
        {"--sampling": "mkdir trained; ln -s ../checkpoints trained/model"},
    ),
    "bart": (
        """TASK=cnn_dm BART_PATH=bart.pt; texts cnn_dm/{train,val}.bpe.{source,target}; dictionary dict.txt
        single RTE-bin/input0; labels label; fairseq-preprocess --only-source --{train,valid}pref=label \\
          --destdir RTE-bin/label
        pair data a b; echo '<mask> 1' | tee -a data/dict.{a,b}.txt; model bart.pt data --arch bart_large""",
        {},
    ),
    "language_model": (
        """TEXT=.; texts wiki.{train,valid,test}.tokens; single data-bin/wikitext-103
        mkdir checkpoints
        for arch in fconv transformer; do ln -s ${arch}_wikitext-103 checkpoints/${arch}_wiki103; done""",
        {"--only-source": "rm -r data-bin checkpoints/transformer_wikitext-103"},
    ),
    "roberta": (
        f"""ROBERTA_PATH=model.pt HEAD_NAME=imdb_head FAIRSEQ_USER_DIR=plugins TEST_SPLIT=test
        PREDS_OUT=preds.tsv
        MODEL_PATH=checkpoints/checkpoint_best.pt TASK=RTE TASK_DATA_FOLDER=. DEVPREF=processed/dev.LANG
        TESTPREF=processed/test.LANG RACE_DATA_FOLDER=. INPUT_TYPE=input0 OUT_DATA_FOLDER=out LANG=input0
        ln -s {EXAMPLES} examples; dictionary dict.txt gpt2_bpe/dict.txt
        texts aclImdb/{{train,dev}}.input0.bpe wikitext-103-raw/wiki.{{train,valid,test}}.bpe
        texts processed/{{train,dev,test}}.input0 {{train,dev,test-middle,test-high}}.input0.bpe
        labels {{aclImdb,processed}}/{{train,dev}}.label race/label/{{train,valid,test}}.label
        single race/input0; cp -r race/input{{0,1}}; cp -r race/input{{0,2}}
        model model.pt race/input0 --task masked_lm --arch roberta_large --max-positions 512 \\
          --tokens-per-sample 32""",
        {
            "config-name rte": "cp -r IMDB-bin RTE-bin",
            "config-name base": "DATA_DIR=data-bin/wikitext-103; rm -r RTE-bin",
            "--task sentence_ranking --num": "DATA_DIR=race; rm -r checkpoints",
        },
    ),
    "layerdrop": (
        """pair bped/wmt/data en de; model nmt_checkpoint.pt bped/wmt/data --arch transformer
        single wikitext-103
        LAYERS=16 model model/checkpoint.pt wikitext-103 --task language_modeling --arch transformer_lm \\
          --tokens-per-sample 32 --decoder-layerdrop 0.2""",
        {},
    ),
    "constrained_decoding": (
        """pair model de en; model model/model1.pt model --arch transformer
        printf 'w %s</w> 1\\n' {0..6} >model/bpecodes""",
        {},
    ),
    "joint_alignment_translation": (
        """texts bpe.32k/{train,valid,test}.{en,de}
        for split in train valid test; do words | sed 's/.*/0-0 1-2/' >bpe.32k/$split.align; done""",
        {
            "--print-alignment": "pair binarized2 en de; rm -rf binarized; mv binarized{2,}; "
            "fairseq-train binarized --arch transformer --max-tokens 99"
        },
    ),
    "getting_started": (
        """MODEL_DIR=en-fr TEXT=.; texts {train,valid,test}.{de,en}; pair en-fr en fr; pair data-bin1 de en
        cp -r data-bin{1,2}; cp -r data-bin{1,3}; model en-fr/model.pt en-fr --arch fconv
        { echo '#version: 0.2'; printf 'w %s</w>\\n' {0..6}; } >en-fr/bpecodes
        REST='--arch transformer --max-tokens 99'""",
        {},
    ),
}

# What the reason must hold, by a flag of the command.
REFUSED = {
    "--user-dir": "Python plug-ins cannot be loaded",
    "--pipeline-model-parallel": "each process holds a whole model",
    "--load-alignments": "training on alignments",
}


def getting_started():
    """That page is not installed. It leaves the rest of some commands open. Its 16 ranks are 2 here."""
    iwslt = "data-bin/iwslt14.tokenized.de-en"
    big = """--arch transformer_vaswani_wmt_en_de_big --share-all-embeddings --optimizer adam
        --adam-betas '(0.9, 0.98)' --clip-norm 0.0 --lr-scheduler inverse_sqrt --warmup-init-lr 1e-07
        --warmup-updates 4000 --lr 0.0005 --dropout 0.3 --weight-decay 0.0
        --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --max-tokens 3584
        --max-epoch 70 --fp16"""
    task = "SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NODELIST=127.0.0.1 SLURM_PROCID"
    under_srun = f"fairseq-train --distributed-port {free_port()} data-bin1 $REST --save-dir srun"
    commands = [
        """fairseq-interactive --path $MODEL_DIR/model.pt $MODEL_DIR --beam 5 --source-lang en
            --target-lang fr --tokenizer moses --bpe subword_nmt --bpe-codes $MODEL_DIR/bpecodes""",
        f"""fairseq-preprocess --source-lang de --target-lang en --trainpref $TEXT/train
            --validpref $TEXT/valid --testpref $TEXT/test --destdir {iwslt}""",
        f"""fairseq-train {iwslt} --optimizer nag --lr 0.25 --clip-norm 0.1 --dropout 0.2 --max-tokens 4000
            --arch fconv_iwslt_de_en --save-dir checkpoints/fconv""",
        f"fairseq-generate {iwslt} --path checkpoints/fconv/checkpoint_best.pt --batch-size 128 --beam 5",
        "fairseq-train --update-freq 8 data-bin1 $REST",
        "fairseq-train --fp16 data-bin1 $REST",
        "fairseq-train data-bin1:data-bin2:data-bin3 $REST",
        f"""{launcher("launch")} $(which fairseq-train) data-bin1 {big} --save-dir launched
            "${{ENCODER[@]}}" "${{DECODER[@]}}" "${{SHORT[@]}}" """,
        f"{task}=1 {under_srun} & {task}=0 {under_srun} && wait $!",
    ]
    return [" ".join(command.split()) for command in commands]


def commands_of(example):
    """Of a pipeline, only fairseq's own parts. Absolute paths move into the working folder."""
    if example == "getting_started":
        return getting_started()
    commands = []
    for path in sorted(path for path in (EXAMPLES / example).rglob("*") if path.suffix in (".md", ".sh")):
        # The multilingual page has lost the backslash of one line.
        text = re.sub(r"\\[ \t]*\n\s*|\n(?=\s+--sacrebleu)", " ", path.read_text())
        for line in text.splitlines():
            line = re.sub(r"/path/to/|/tmp/|^\s*(\$ )?|CUDA_VISIBLE_DEVICES=\S+", "", line)
            commands += [
                " ".join(part.split())
                for part in line.split("|")
                if re.match(r"\s*(for .* do\s+)?fairseq-[a-z-]+ .*--", part)
            ]
    return commands


def run_example(example):
    """Each command with its exit status and its last message."""
    before, between = SETUP[example]
    script = [SHELL, before, "set +e"]
    commands = commands_of(example)
    for number, command in enumerate(commands):
        script += [step for mark, step in between.items() if mark in command]
        script.append(f"words | (set -e; {command}\n) >output 2>messages{number}; echo $? >status{number}")
    names = BIN.parent / "libexec/ckpt/fairseq"
    environment = (
        os.environ | ONE_THREAD | {"PATH": f"{names}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    )
    result = subprocess.run(
        ["bash", "-c", "\n".join(script)], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return [
        (command, int(Path(f"status{number}").read_text()), Path(f"messages{number}").read_text())
        for number, command in enumerate(commands)
    ]


def reason_against(command):
    return next((reason for flag, reason in REFUSED.items() if flag in command), None)


@pytest.mark.parametrize("example", SETUP)
def test_each_command_runs_or_is_refused_with_its_reason(example):
    def is_right(command, status, messages):
        reason = reason_against(command)
        return status == 2 and reason in messages if reason else status == 0

    assert [outcome for outcome in run_example(example) if not is_right(*outcome)] == []


def test_nine_in_ten_run_and_the_manual_counts_them():
    page = (ROOT / "docs/fairseq.md").read_text()
    whole, partial = page.split("**Most of**")
    total = running = 0
    for example in SETUP:
        commands = commands_of(example)
        runs = sum(not reason_against(command) for command in commands)
        assert f"`{example}`" in (whole if runs == len(commands) else partial)
        total, running = total + len(commands), running + runs
    assert running >= 0.9 * total
    assert f"{running} of {total}" in page
