"""average, edit, verify, recover and --weights-only."""

import argparse
import io
import pickle
import zipfile

import numpy as np
import pytest
import torch
from toolkit import assert_same, diff, load, raw, refusal, report, rewritten, run, save, shares_storage


def test_the_average_of_a_tied_pair_of_1_and_3_is_2_and_still_tied(tmp_path):
    def checkpoint(value):
        shared = torch.full((2, 2), value, dtype=torch.float16)
        model = {
            "a.weight": shared,
            "b.weight": shared,
            "positions": torch.tensor([2049]),
            "mask": torch.tensor([value > 2]),
        }
        optimizer = {"state": {0: {"exp_avg": torch.ones(1)}}, "param_groups": []}
        return save({"model": model, "optimizer": optimizer, "epoch": value}, tmp_path / f"{value}.pt")

    report("average", checkpoint(1), checkpoint(3), "-o", tmp_path / "mean.pt")
    mean = load(tmp_path / "mean.pt")
    two = torch.full((2, 2), 2, dtype=torch.float16)
    assert_same(
        mean,
        {
            "model": {
                "a.weight": two,
                "b.weight": two,
                "positions": torch.tensor([2049]),
                "mask": torch.tensor([True]),
            },
            "epoch": 3,
        },
    )
    assert shares_storage(mean["model"]["a.weight"], mean["model"]["b.weight"])
    assert "it is the input" in refusal(
        "average", tmp_path / "1.pt", tmp_path / "3.pt", "-o", tmp_path / "1.pt", "--force"
    )


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64]
)
def test_the_last_of_a_folder_are_summed_wide(dtype, tmp_path):
    tensors = {epoch: (torch.rand(70_001) * 60_000).to(dtype) for epoch in (2, 9, 10, 11)}
    for epoch, tensor in tensors.items():
        save({"w": tensor}, tmp_path / f"checkpoint{epoch}.pt")
    for other in ("checkpoint_last.pt", "checkpoint.best_loss_4.20.pt", "checkpoint_3_500.pt"):
        save({}, tmp_path / other)
    run("average", tmp_path, "--last", "3", "-o", tmp_path / "mean.pt")
    wide = torch.complex128 if dtype.is_complex else torch.float64
    assert raw(load(tmp_path / "mean.pt")["w"]) == raw(
        (sum(tensors[epoch].to(wide) for epoch in (9, 10, 11)) / 3).to(dtype)
    )
    assert "4 numbered checkpoints" in refusal("average", tmp_path, "--last", "5", "-o", tmp_path / "b.pt")


def test_checkpoints_of_different_models_are_not_averaged(tmp_path):
    first = save({"w": torch.ones(2)}, tmp_path / "a.pt")
    assert "[3]" in refusal(
        "average", first, save({"w": torch.ones(3)}, tmp_path / "b.pt"), "-o", tmp_path / "c.pt"
    )
    assert "lacks the weight v" in refusal(
        "average",
        first,
        save({"w": torch.ones(2), "v": torch.ones(1)}, tmp_path / "b.pt"),
        "-o",
        tmp_path / "c.pt",
    )
    assert "at least two" in refusal("average", first, "-o", tmp_path / "c.pt")


def test_stacked_prefixes_are_stripped_and_a_collision_is_refused(tmp_path):
    flags = ["--strip-prefix", "module.", "--strip-prefix", "_orig_mod"]
    path = save(
        {
            "module._orig_mod.w": torch.ones(1),
            "_orig_mod.module.v": torch.ones(2),
            "_orig_mods.u": torch.ones(3),
        },
        tmp_path / "a.pt",
    )
    assert list(rewritten("edit", path, *flags)[0]) == ["w", "v", "_orig_mods.u"]
    assert [tensor["status"] for tensor in diff(path, tmp_path / "rewritten.pt")["tensors"]] == [
        "renamed",
        "renamed",
        "same",
    ]
    path = save({"w": torch.ones(1), "module.w": torch.ones(1)}, tmp_path / "a.pt")
    assert "w and module.w would both be named w" in refusal("edit", path, *flags, "-o", tmp_path / "b.pt")


def test_renamed_weights_load_into_the_renamed_model(tmp_path):
    wrapped = torch.nn.ModuleDict({"module": torch.nn.ModuleDict({"bn1": torch.nn.BatchNorm1d(2)})})
    path = save({"state_dict": wrapped.state_dict()}, tmp_path / "a.pt")
    edited, _ = rewritten(
        "edit",
        path,
        "--strip-prefix",
        "module.",
        "--rename",
        r"bn(\d)=norm$1",
        "--add-prefix",
        "net.",
    )
    torch.nn.ModuleDict({"net": torch.nn.ModuleDict({"norm1": torch.nn.BatchNorm1d(2)})}).load_state_dict(
        edited["state_dict"]
    )
    assert edited["state_dict"]._metadata["net.norm1"] == {"version": 2}
    assert "--rename x matches no name" in refusal("edit", path, "--rename", "x=y", "--dry-run")
    assert "regular expression" in refusal("edit", path, "--rename", "(=a", "-o", tmp_path / "b.pt")


def test_drop_and_extract(tmp_path):
    model = torch.nn.ModuleDict({"body": torch.nn.Linear(2, 2), "head": torch.nn.Linear(2, 1)})
    path = save({"model": model.state_dict(), "log": {"losses": [1.0], "keep": 1}}, tmp_path / "a.pt")
    dropped, _ = rewritten("edit", path, "--drop", "head.*", "--drop", "log/loss*")
    assert list(dropped["model"]) == ["body.weight", "body.bias"] and dropped["log"] == {"keep": 1}
    assert_same(
        dict(rewritten("edit", save(model, path), "--extract", "head.*", "--strip-prefix", "head")[0]),
        dict(model["head"].named_parameters()),
    )
    assert "matches nothing" in refusal("edit", path, "--drop", "tail.*", "-o", tmp_path / "b.pt")
    assert "no edit" in refusal("edit", path, "-o", tmp_path / "b.pt")


def test_a_setting_keeps_its_type(tmp_path):
    path = save(
        {"args": argparse.Namespace(lr=[0.1], decay=0.5, data="a", fp16=True, bpe=None), "epoch": 1},
        tmp_path / "a.pt",
    )
    changes = ["lr=3e-4", "decay=1", "data=123", "fp16=False", "bpe=gpt2", "epoch=7", "args/new=(1, 'a')"]
    edited, _ = rewritten("edit", path, *(f"--set={change}" for change in changes))
    assert_same(
        edited,
        {
            "args": argparse.Namespace(
                lr=[3e-4], decay=1.0, data="123", fp16=False, bpe="gpt2", new=(1, "a")
            ),
            "epoch": 7,
        },
    )
    assert "no setting lrr" in refusal("edit", path, "--set", "lrr=1", "-o", tmp_path / "b.pt")
    assert "cannot replace 0.5" in refusal("edit", path, "--set", "decay=high", "-o", tmp_path / "b.pt")


def test_weights_only_makes_plain_values_and_names_what_it_cannot(tmp_path):
    value = {
        "args": argparse.Namespace(lr=np.float32(0.5), steps=np.int64(3), out=tmp_path),
        "mean": np.arange(3.0),
    }
    rewritten("convert", save(value, tmp_path / "a.pt"), "--weights-only")
    expected = {
        "args": {"lr": 0.5, "steps": 3, "out": str(tmp_path)},
        "mean": torch.arange(3.0, dtype=torch.float64),
    }
    assert_same(load(tmp_path / "rewritten.pt", weights_only=True), expected)
    path = save({"extra": [torch.nn.ReLU()]}, tmp_path / "a.pt")
    assert "ReLU at extra/0" in refusal("convert", path, "--weights-only", "-o", tmp_path / "b.pt")


def faults(path, status=1):
    return {fault["code"]: fault["paths"] for fault in report("verify", path, status=status)["faults"]}


def test_verify_finds_damage_truncation_nan_and_inf(tmp_path):
    values = {
        "nan": torch.tensor([torch.nan]).half(),
        "inf": torch.tensor([1j * 1e39]),
        "a": torch.randn(50),
        "b": torch.randn(5000),
    }
    original = save(values, tmp_path / "a.pt").read_bytes()
    assert faults(tmp_path / "a.pt") == {"nan": ["nan"], "inf": ["inf"]}

    at = original.index(raw(values["a"]))
    (tmp_path / "a.pt").write_bytes(original[:at] + b"oops" + original[at + 4 :])
    assert faults(tmp_path / "a.pt") == {"checksum": ["a"], "nan": ["nan"], "inf": ["inf"]}
    assert "checksum" in refusal("shrink", tmp_path / "a.pt", "-o", tmp_path / "b.pt")
    run("shrink", tmp_path / "a.pt", "-o", tmp_path / "b.pt", "--ignore-checksums")

    (tmp_path / "a.pt").write_bytes(original[:-5000])
    assert faults(tmp_path / "a.pt")["truncated"] == ["b"]
    (tmp_path / "a.pt").write_bytes(original[:100])
    assert faults(tmp_path / "a.pt") == {"truncated": []}


def test_verify_lists_imports_as_pytorch_judges_them_and_never_says_safe(tmp_path):
    from torch._weights_only_unpickler import _get_allowed_globals

    allowed = set(_get_allowed_globals())
    others = {
        "argparse.Namespace",
        "builtins.getattr",
        "torch.load",
        "torch._utils._rebuild_anything",
        "torch.ComplexFloatTensor",
    }
    # Each is imported and thrown away, so only the list of imports shows it.
    imports = b"".join(
        pickle.GLOBAL + "\n".join(name.rsplit(".", 1)).encode() + b"\n" + pickle.POP
        for name in allowed | others
    )
    with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
        archive.writestr("archive/data.pkl", imports + pickle.NONE + pickle.STOP)
    found = report("verify", tmp_path / "a.pt")["imports"]
    assert {entry["name"]: entry["weights_only"] for entry in found} == {
        name: name in allowed for name in allowed | others
    }
    assert "safe" not in run("verify", tmp_path / "a.pt").stdout.replace(str(tmp_path), "")


@pytest.mark.parametrize("zipped", [True, False])
def test_recover_keeps_exactly_the_whole_tensors_wherever_the_cut_is(zipped, tmp_path):
    values = {f"{index}.weight": torch.randn(40) for index in range(4)}
    buffer = io.BytesIO()
    torch.save(values, buffer, _use_new_zipfile_serialization=zipped)
    original = buffer.getvalue()
    ends = {name: original.index(raw(tensor)) + 160 for name, tensor in values.items()}
    for cut in [end + offset for end in ends.values() for offset in (-1, 0, 3, 9, 30)]:
        (tmp_path / "a.pt").write_bytes(original[:cut])
        whole = {name: tensor for name, tensor in values.items() if ends[name] <= cut}
        if whole:
            recovered, found = rewritten("recover", tmp_path / "a.pt")
            assert_same(recovered, whole)
            assert found["lost"] == [name for name in values if name not in whole]
        else:
            assert "nothing to recover" in refusal("recover", tmp_path / "a.pt", "-o", tmp_path / "b.pt")


def test_recover_does_not_take_the_zeros_of_a_crash_for_values(tmp_path):
    values = {"a": torch.randn(40), "b": torch.randn(4000)}
    original = save(values, tmp_path / "a.pt").read_bytes()
    (tmp_path / "a.pt").write_bytes(original[:-9000].ljust(len(original), b"\0"))
    assert_same(rewritten("recover", tmp_path / "a.pt")[0], {"a": values["a"]})


def test_recover_explains_that_part_of_an_optimizer_is_of_no_use(tmp_path):
    state = {index: {"exp_avg": torch.ones(1000)} for index in range(4)}
    path = save({"state": state, "param_groups": []}, tmp_path / "optimizer.pt")
    path.write_bytes(path.read_bytes()[:10_000])
    assert "only optimizer state, of which 2 tensors are lost" in refusal("recover", path, "--dry-run")
