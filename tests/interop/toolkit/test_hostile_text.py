"""Names from a file stay text, wherever they are shown or used."""

import argparse
import json
import os
import re
import shutil
import subprocess
import zipfile

import pytest
import torch
from crafted import safetensors_file, tensor, text, torch_file
from toolkit import BIN, listing, refusal, report, run, save

HOSTILE = "\x1b]0;title\x07\x1b[2J\r\n\x9b\x7f\u202e\"'\\{}%s=1+1"
STEERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def hostile_files(tmp_path):
    def checkpoint(shift):
        weights = {f"{HOSTILE}.{name}.weight": torch.eye(3) * 1e9 + shift for name in ("a", "b", f"c{shift}")}
        weights[f"{HOSTILE}.nan"] = torch.tensor([float("nan")])
        settings = argparse.Namespace(**{HOSTILE: HOSTILE * (shift + 1), "arch": HOSTILE})
        return {"model": weights, "args": settings, HOSTILE: {"state": {0: {"exp_avg": torch.ones(2)}}}}

    entry = {"dtype": f"F6_{HOSTILE}", "shape": [4], "data_offsets": [0, 3]}
    call = b"\x80\4" + text(HOSTILE) + text(HOSTILE.encode() + b"\xff") + b"\x93)R"
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr(HOSTILE, "")
    (tmp_path / "index.json").write_text(json.dumps({"weight_map": {HOSTILE: HOSTILE}}))
    return [
        save(checkpoint(0), tmp_path / "first.pt").rename(tmp_path / f"{HOSTILE}.pt"),
        save(checkpoint(1), tmp_path / "second.pt"),
        safetensors_file(
            tmp_path / "a.safetensors", {HOSTILE: entry, "__metadata__": {HOSTILE: HOSTILE}}, bytes(3)
        ),
        torch_file(
            tmp_path / "class.pt", b"}" + text(b"\xff\x1b") + tensor() + b"s" + text("a") + call + b"s"
        ),
        tmp_path / "other.zip",
        tmp_path / "index.json",
    ]


def test_no_report_or_error_steers_a_terminal_or_breaks_json(hostile_files):
    shown = 0
    for path in hostile_files:
        for arguments in (
            ["inspect", path, "--by", "section,dtype,module", "--hash", "--stats"],
            ["config", path, "--all"],
            ["diff", path, hostile_files[1], "--all"],
            ["verify", path],
            ["shrink", path, "--dry-run"],
            ["shrink", path, "--dry-run", "--on-overflow", "error", "--weights-only"],
            ["convert", path, "--dry-run", "--to", "safetensors"],
            ["average", path, hostile_files[1], "--dry-run"],
            ["edit", path, "--dry-run", "--drop", "*.weight"],
            ["recover", path, "--dry-run"],
        ):
            for flags in ([], ["--json"]):
                # As bytes, since text mode would hide a carriage return.
                result = subprocess.run([BIN / "ckpt", *arguments, *flags], capture_output=True)
                output = (result.stdout + result.stderr).decode()
                assert result.returncode in (0, 1, 2) and not STEERS.search(output), arguments
                shown += "title" in output
                if flags and result.returncode != 2:
                    json.loads(result.stdout.decode("ascii"))
    assert shown > 80
    assert f"model/{HOSTILE}.nan" in listing(hostile_files[0])


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize(
    "name",
    ["$(touch pwned)", "`touch pwned`; touch pwned", "a'; touch pwned '", "\n'\x1b\\", "-o", "=ls ~ *"],
)
def test_a_suggested_command_does_only_what_it_says(shell, name, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    save({"a.weight": torch.eye(3), "b.weight": torch.eye(3)}, tmp_path / "a").rename(tmp_path / f"{name}.pt")
    found = json.loads(run("inspect", "--json", "--", f"{name}.pt", cwd=tmp_path).stdout)
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    subprocess.run([shell, "-c", found["findings"][0]["command"]], cwd=tmp_path, env=environment, check=True)
    assert {path.name for path in tmp_path.iterdir()} == {f"{name}.pt", f"{name}.small.pt"}


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "/escaped", "..\\escaped"])
def test_no_name_leads_out_of_the_output(name, tmp_path):
    source = save({name: torch.ones(300), "b": torch.ones(300)}, tmp_path / "a.pt")
    (tmp_path / "out").mkdir()
    assert "lead out of the folder" in refusal("convert", source, "-o", tmp_path / "out/a.npz")
    run("convert", source, "-o", tmp_path / "out/a.h5")
    run("convert", source, "-o", tmp_path / "out/shards", "--max-shard-size", "1KB")
    assert listing(tmp_path / "out/a.h5") == listing(tmp_path / "out/shards") == listing(source)
    assert {path.name for path in tmp_path.iterdir()} == {"a.pt", "out"}


def test_no_suggestion_writes_into_a_model_hubs_cache(tmp_path):
    snapshot = tmp_path / "models--owner--tiny" / "snapshots" / "0123"
    snapshot.mkdir(parents=True)
    save({"a.weight": torch.eye(3), "b.weight": torch.eye(3)}, snapshot / "pytorch_model.bin")
    (snapshot / "config.json").write_text("{}")
    for path, name in ((snapshot, "tiny-small"), (snapshot / "pytorch_model.bin", "pytorch_model.small.bin")):
        assert f" -o {name} " in report("inspect", path)["findings"][0]["command"]
