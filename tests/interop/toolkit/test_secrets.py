"""A release holds no secret. The credentials here are made up."""

import argparse
import json
from pathlib import PosixPath

import pytest
import torch
import transformers
from omegaconf import OmegaConf
from safetensors.torch import save_file
from toolkit import load, refusal, report, rewritten, run, save

TOKEN = "hf_" + "madeUp" * 5 + "0123"
KEY = "0123456789abcdef" * 2 + "01234567"
WEIGHTS = {"fc.weight": torch.ones(2, 2)}


def codes(path):
    return {finding["code"]: finding["paths"] for finding in report("inspect", path)["findings"]}


@pytest.mark.parametrize(
    "settings",
    [
        argparse.Namespace(wandb_api_key=KEY, run_name=f"run-{KEY}"),
        OmegaConf.create({"logger": {"api_key": KEY}, "model": {"depth": 2}}).model,
        {"argv": ["train.py", "--hub-token", KEY]},
        {"command": f"HF_TOKEN={KEY} python train.py"},
        {"yaml": f"logger:\n  api_key: {KEY}\n"},
        {"store": f"https://robot:{KEY}@example.com/runs"},
        {"notes": [{TOKEN: 1}, (f"Bearer {TOKEN}".encode(),)]},
    ],
    ids=["namespace", "hidden parent", "argv", "command", "yaml", "url", "token"],
)
def test_credentials_are_found_and_blanked(settings, tmp_path):
    path = save({"model": WEIGHTS, "args": settings}, tmp_path / "a.pt")
    assert "credentials" in codes(path)
    shown = run("inspect", path).stdout + run("verify", path, "--strict", status=1).stdout
    assert "Blanked the credentials" in " ".join(rewritten("shrink", path)[1]["notes"])
    released = (tmp_path / "rewritten.pt").read_bytes()
    assert not [secret for secret in (KEY, TOKEN) if secret.encode() in released or secret in shown]
    assert "credentials" not in codes(tmp_path / "rewritten.pt")


def test_what_only_sounds_like_a_credential_stays(tmp_path):
    settings = {
        "pad_token": "<pad>",
        "token": "word",
        "hub_token": "<HUB_TOKEN>",
        "name": "hf_bert",
        "api_key": None,
    }
    path = save({"model": WEIGHTS, "args": settings}, tmp_path / "a.pt")
    assert "credentials" not in codes(path) and rewritten("shrink", path)[0]["args"] == settings


def test_a_folder_loses_its_credentials_in_every_file(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    save_file(WEIGHTS, folder / "model.safetensors", {"format": "pt", "wandb_api_key": KEY})
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", "use_auth_token": TOKEN}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"token": TOKEN, "pad_token": "[PAD]"}))
    (folder / "train.sh").write_text(f"export WANDB_API_KEY={KEY}\n")
    torch.save(
        transformers.TrainingArguments(tmp_path / "run", hub_token=TOKEN), folder / "training_args.bin"
    )
    run("shrink", folder, "-o", tmp_path / "out")
    files = list((tmp_path / "out").iterdir())
    assert len(files) == 5
    assert not [
        file.name for file in files for secret in (KEY, TOKEN) if secret.encode() in file.read_bytes()
    ]
    assert json.loads((tmp_path / "out/tokenizer_config.json").read_text())["pad_token"] == "[PAD]"
    assert load(tmp_path / "out/training_args.bin").hub_token == ""


def test_scrub_removes_paths_and_user_names(tmp_path):
    settings = {
        "data": "/home/someone/corpus",
        "cache": PosixPath("/scratch/someone/cache"),
        "command": "python C:\\Users\\someone\\train.py --lr 1",
        "best": {"/home/someone/run/1.ckpt": 0.5},
        "user": "someone",
        "base": "openai/whisper-tiny",
    }
    path = save({"model": WEIGHTS, "args": settings}, tmp_path / "a.pt")
    assert "args/data" in codes(path)["home_paths"]
    assert rewritten("shrink", path)[0]["args"] == settings
    scrubbed = rewritten("shrink", path, "--scrub")[0]["args"]
    assert b"someone" not in (tmp_path / "rewritten.pt").read_bytes()
    assert (scrubbed["base"], scrubbed["best"]) == ("openai/whisper-tiny", {"1.ckpt": 0.5})


def test_what_is_dropped_is_not_in_the_bytes(tmp_path):
    config = OmegaConf.create({"client": "a private name", "width": 8, "model": {"dim": "${width}"}})
    path = save({"model": WEIGHTS, "cfg": config, "model_cfg": config.model}, tmp_path / "a.pt")
    assert rewritten("edit", path, "--drop", "cfg")[0]["model_cfg"].dim == 8
    assert b"private" not in (tmp_path / "rewritten.pt").read_bytes()

    shared = {"client": "a private name"}
    path = save({"model": WEIGHTS, "args": shared, "extra": {"again": shared}}, tmp_path / "b.pt")
    assert "would stay" in refusal("edit", path, "--drop", "args", "--dry-run")
    assert rewritten("edit", path, "--drop", "args", "--drop", "extra/again")[0]["extra"] == {}


def test_a_part_of_a_config_shows_its_parent_and_keeps_its_values(tmp_path):
    config = OmegaConf.create(
        {"client": "a private name", "width": 8, "model": {"dim": "${width}", "name": "w${width}"}}
    )
    path = save({"state_dict": WEIGHTS, "hyper_parameters": config.model}, tmp_path / "a.pt")
    assert "a private name" in report("config", path, "--all")["all"].values()
    run("convert", path, "--weights-only", "-o", tmp_path / "b.pt")
    assert load(tmp_path / "b.pt", weights_only=True)["hyper_parameters"] == {"dim": 8, "name": "w8"}
    config.model.dim = "${env:WIDTH}"
    save({"state_dict": WEIGHTS, "hyper_parameters": config.model}, path)
    assert "${env:WIDTH}" in refusal("convert", path, "--weights-only", "--dry-run")


def test_a_link_out_of_the_folder_is_not_searched(tmp_path):
    model = tmp_path / "model"
    model.mkdir()
    save_file(WEIGHTS, model / "model.safetensors")
    (tmp_path / "private.json").write_text(json.dumps({"token": TOKEN}))
    (model / "tokenizer_config.json").symlink_to(tmp_path / "private.json")
    assert codes(model).keys() == {"dtype"}
    assert "tokenizer_config.json" in report("shrink", model, "-o", tmp_path / "out")["warnings"][0]
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["model.safetensors"]
