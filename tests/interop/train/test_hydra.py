"""hydra-train composes what Hydra composes, and trains as `ckpt train` does."""

from pathlib import Path

import pytest
from train_tools import DATA, SMALL_RUN, assert_identical, ckpt, load, refusal

CONFIG = """
defaults:
  - model: small
  - _self_
common: {log_format: json, log_interval: 1, fp16: false, tensorboard_logdir: null}
task:
  _name: translation
  data: ???
  source_lang: de
  target_lang: 'en'
criterion: cross_entropy
dataset:
  max_tokens: 400
  max_tokens_valid: ${dataset.max_tokens}
checkpoint:
  save_dir: run-${optimization.max_update}
optimizer:
  _name: adam
  adam_betas: (0.9,0.999)
lr_scheduler: {_name: inverse_sqrt, warmup_updates: 4}
optimization:
  lr: [5e-3]
  max_update: 3
"""
MODEL = """_name: transformer
encoder: {layers: 2, embed_dim: 16, ffn_embed_dim: 32, attention_heads: 2}
decoder_layers: ${model.encoder.layers}
decoder_attention_heads: 2
"""
HYDRA = f"hydra-train --config-dir conf --config-name run task.data={DATA}"


@pytest.fixture(autouse=True)
def files(work_in_scratch_folder):
    Path("conf/model").mkdir(parents=True)
    Path("conf/run.yaml").write_text(CONFIG)
    Path("conf/model/small.yaml").write_text(MODEL)
    Path("conf/model/other.yaml").write_text("_name: transformer_tiny\ndropout: 0.25\n")


def weights(folder):
    return load(f"{folder}/checkpoint_last.pt")["model"]


def test_it_trains_what_the_same_flags_train():
    ckpt(f"{HYDRA} optimization.max_update=2 +model.dropout=0.2")
    ckpt(f"{SMALL_RUN} --max-update 2 --dropout 0.2")
    assert_identical(weights("run-2"), weights("checkpoints"))


@pytest.mark.parametrize(
    "overrides",
    [
        "model.encoder.layers=3 dataset.max_tokens=77",
        "model=other ~lr_scheduler.warmup_updates ++common.fp16=true",
        "+checkpoint.restore_file=${oc.env:HOME}/${oc.env:UNSET_HERE,a.pt}",
    ],
)
def test_it_composes_what_hydra_composes(overrides):
    import hydra
    import yaml
    from omegaconf import OmegaConf

    def flat(tree, prefix=""):
        for key, value in tree.items():
            yield from flat(value, f"{prefix}{key}-") if isinstance(value, dict) else [(prefix + key, value)]

    with hydra.initialize_config_dir(str(Path("conf").resolve()), version_base=None):
        tree = OmegaConf.to_container(
            hydra.compose("run", [f"task.data={DATA}", *overrides.split()]), resolve=True
        )
    expected = {"criterion": tree.pop("criterion")}
    for group, settings in tree.items():
        names = {"_name": "arch" if group == "model" else group}
        expected |= {names.get(key, key).replace("_", "-"): value for key, value in flat(settings)}
    found = yaml.safe_load(ckpt(f"{HYDRA} {overrides} --cfg job").text)
    assert list(map(float, found.pop("lr"))) == expected.pop("lr")
    assert found == {key: value for key, value in expected.items() if value is not None}


def test_each_job_of_a_sweep_has_its_own_folder_and_its_own_ranks():
    ranks = "+distributed_training.distributed_world_size=2 +common.cpu=true"
    output = ckpt(f"{HYDRA} -m {ranks} optimization.lr=[0.001],[0.002] hydra.sweep.dir=out")
    assert [event["lr"] for event in output.events("epoch")] == pytest.approx([0.00075, 0.0015])
    assert sorted(path.name for path in Path("out/run-3").iterdir()) == [
        "optimization.lr=[0.001]",
        "optimization.lr=[0.002]",
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("task.data=???", "task.data has no value"),
        ("optimization.max_updates=5", "did you mean max_update?"),
        ("max_update=5", "a setting lies in a group"),
        ("optimization.max_update=many", "expected a number"),
        ("common.seed=1 task.seed=2", "are one setting"),
        ("common.seed=${common.seed}", "refers to itself"),
        ("common.seed=${nothing}", "refers to nothing"),
        ("stray", "is no override"),
        ("-cn absent", "absent.yaml"),
        ("-cn broken", "broken.yaml: line 2 is not valid YAML"),
        ("-cn circle", "lead back to itself"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    Path("conf/broken.yaml").write_text("task:\n  data: a: b\n")
    Path("conf/circle.yaml").write_text("defaults: [circle]\n")
    assert cause in refusal(f"{HYDRA} {arguments}")
