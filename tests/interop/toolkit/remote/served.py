"""What the tests of URLs serve, and their judge: the same command on the local file."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from toolkit import run


def training_checkpoint(tensors=8, elements=1 << 16):
    model = {f"layers.{index}.weight": torch.randn(elements // 16, 16) for index in range(tensors)}
    moments = {
        index: {"step": 7, "exp_avg": torch.randn_like(weight), "exp_avg_sq": torch.rand_like(weight)}
        for index, weight in enumerate(model.values())
    }
    return {
        "model": model,
        "optimizer": {"state": moments, "param_groups": [{"lr": 0.1, "params": list(moments)}]},
    }


def model_folder(folder):
    (folder / "extra").mkdir(parents=True)
    shards = {f"model-0000{index}-of-00002.safetensors": f"layers.{index}.weight" for index in (1, 2)}
    for shard, name in shards.items():
        save_file({name: torch.randn(256, 256)}, folder / shard, {"format": "pt"})
    index = {"metadata": {}, "weight_map": {name: shard for shard, name in shards.items()}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text('{"model_type": "toy"}')
    (folder / "extra" / "notes ü+%&=.txt").write_text("notes")
    (folder / "empty.txt").touch()
    return folder


def contents(path):
    files = [path] if path.is_file() else path.rglob("*")
    return {str(file.relative_to(path)): file.read_bytes() for file in files if file.is_file()}


def assert_shrinks_alike(url, local):
    outputs = [Path(name + local.suffix) for name in ("from_url", "from_disk")]
    for source, output in zip((url, local), outputs, strict=True):
        run("shrink", source, "-o", output, "--force")
    assert contents(outputs[0]) == contents(outputs[1])
