"""shrink, cast and strip, judged by what PyTorch loads."""

import argparse
import os
import pty
import resource
import shlex
import signal
import subprocess

import pytest
import torch
from toolkit import (
    BIN,
    ROOT,
    assert_same,
    by_code,
    copy_of_fixture,
    load,
    raw,
    refusal,
    report,
    rewritten,
    run,
    save,
    shares_storage,
)

TIED = ["encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "decoder.output_projection.weight"]


def test_the_finetuned_sample_returns_to_the_pretrained_size(tmp_path):
    before, after = ROOT / "samples/pretrained.pt", ROOT / "samples/finetuned.pt"
    parameters = sum(tensor.numel() for tensor in set(load(before)["model"].values()))
    assert by_code(report("diff", before, after, status=1)["size"]["causes"]) == {
        "dtype": 2 * parameters,
        "duplicates": 2 * 4 * 2000 * 32,
    }

    found = report("shrink", after, "-o", tmp_path / "small.pt")
    assert by_code(found["steps"]) == {
        "optimizer": 8 * parameters,
        "duplicates": 2 * 4 * 2000 * 32,
        "dtype": 2 * parameters,
    }
    assert found["cast"]["lossless"] and "Exact resume is gone" in " ".join(found["notes"])
    small = load(tmp_path / "small.pt")
    assert shares_storage(*(small["model"][name] for name in TIED))
    assert all(
        raw(small["model"][name]) == raw(tensor.half()) for name, tensor in load(after)["model"].items()
    )
    assert list(small) == ["args", "model", "optimizer_history", "extra_state"]
    assert report("inspect", tmp_path / "small.pt")["sections"] == report("inspect", before)["sections"][:1]


def test_casts_match_pytorch_bit_for_bit_on_every_instruction_set(tmp_path):
    every = torch.arange(-(1 << 15), 1 << 15, dtype=torch.int16)
    inputs = {"half": every.view(torch.float16), "bfloat": every.clone().view(torch.bfloat16)}
    for name, values in list(inputs.items()):
        # Each value, the midpoint to the next one up, and the floats on either side of both.
        finite = values[values.isfinite() & (values >= 0)].double().unique()
        middle = (finite + torch.cat([finite[1:], 2 * finite[-1:] - finite[-2:-1]])) / 2
        bits = torch.cat([finite, middle, -finite, -middle]).float().view(torch.int32)
        inputs[f"around_{name}"] = torch.cat([bits - 1, bits, bits + 1]).view(torch.float32)
    inputs["double"] = inputs["around_half"].double() * (1 + 2**-40)
    for name in ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"):
        inputs[name] = torch.arange(256, dtype=torch.uint8).view(getattr(torch, name))

    subprocess.run([BIN / "cast_probe", save(inputs, tmp_path / "in.pt"), tmp_path / "out.pt"], check=True)
    results = load(tmp_path / "out.pt")
    assert len(results) >= 2
    for target, by_name in results.items():
        for name, by_dtype in by_name.items():
            for dtype, ours in by_dtype.items():
                theirs = inputs[name].to(getattr(torch, dtype))
                # PyTorch's own NaN bits depend on which of its loops an element falls in.
                assert torch.equal(ours.isnan(), theirs.isnan()), (target, name, dtype)
                assert raw(ours[~ours.isnan()]) == raw(theirs[~theirs.isnan()]), (target, name, dtype)


def test_unreachable_bytes_go_and_overlapping_slices_still_overlap(tmp_path):
    million, other = torch.randn(1_000_000), torch.randn(1000)
    values = {
        "ten": million[500:510],
        "a": other[100:300],
        "b": other[200:400],
        "columns": torch.randn(50, 40)[:, 3:5],
    }
    path = save(values, tmp_path / "a.pt")
    unreachable = 4 * (999_990 + 700 + 1900)
    assert by_code(report("inspect", path)["findings"]) == {"unreachable": unreachable}
    for command, dtype, convert in (("shrink", "keep", torch.clone), ("cast", "fp16", torch.Tensor.half)):
        small, found = rewritten(command, path, "--dtype", dtype)
        assert by_code(found["steps"])["unreachable"] == unreachable and found["output_bytes"] < 4000
        assert all(torch.equal(small[name], convert(values[name])) for name in values)
        small["a"][150] = 77
        assert small["b"][50] == 77


def test_only_floating_weights_are_cast(tmp_path):
    model = {
        "w.weight": torch.randn(3),
        "positions": torch.tensor([2049]),
        "mask": torch.tensor([True, False]),
    }
    value = {
        "model": model,
        "loss": torch.tensor(0.1),
        "optimizer": {"state": {0: {"exp_avg": torch.randn(3)}}, "param_groups": []},
    }
    copy, found = rewritten("cast", save(value, tmp_path / "a.pt"), "--dtype", "bf16")
    assert found["cast"]["max_error"] == (model["w.weight"] - model["w.weight"].bfloat16()).abs().max().item()
    model["w.weight"] = model["w.weight"].bfloat16()
    assert_same(copy, value)


def test_shrink_leaves_16_bit_weights_unless_told(tmp_path):
    path = save({"a.bias": torch.randn(3).bfloat16(), "b.bias": torch.randn(9).double()}, tmp_path / "a.pt")
    assert [value.dtype for value in rewritten("shrink", path)[0].values()] == [torch.bfloat16, torch.float16]
    assert [value.dtype for value in rewritten("shrink", path, "--dtype", "fp16")[0].values()] == [
        torch.float16
    ] * 2
    assert [value.dtype for value in rewritten("cast", path, "--dtype", "fp32")[0].values()] == [
        torch.float32
    ] * 2


def test_overflow(tmp_path):
    value = {
        "bn.running_var": torch.tensor([70000.0, 1]),
        "odd": torch.tensor([torch.inf, torch.nan, -torch.inf]),
    }
    path = save(value, tmp_path / "a.pt")
    assert rewritten("shrink", path)[0]["bn.running_var"].dtype == torch.float32
    small, found = rewritten("cast", path, "--dtype", "fp16")
    assert small["bn.running_var"].dtype == torch.float32 and small["odd"].dtype == torch.float16
    assert (
        len(found["warnings"]) == 1
        and "bn.running_var" in found["warnings"][0]
        and "odd" not in found["warnings"][0]
    )

    clamped, found = rewritten("cast", path, "--dtype", "fp16", "--on-overflow", "clamp")
    assert clamped["bn.running_var"].tolist() == [65504, 1] and raw(clamped["odd"]) == raw(
        value["odd"].half()
    )
    assert found["cast"]["max_error"] == 70000 - 65504
    assert "bn.running_var" in refusal(
        "cast", path, "--dtype", "fp16", "--on-overflow", "error", "-o", tmp_path / "b.pt"
    )


def test_keep_holds_a_whole_tie_and_refuses_a_glob_that_matches_nothing(tmp_path):
    shared = torch.randn(2, 2)
    path = save(
        {"model": {"in.weight": shared, "out.weight": shared, "x.bias": torch.ones(2)}}, tmp_path / "a.pt"
    )
    flags = ["--dtype", "fp16", "--keep", "out.*"]
    copy, _ = rewritten("cast", path, *flags)
    assert [value.dtype for value in copy["model"].values()] == [torch.float32, torch.float32, torch.float16]
    assert shares_storage(copy["model"]["in.weight"], copy["model"]["out.weight"])
    assert "--keep nothing matches no weight" in refusal(
        "cast", path, *flags, "--keep", "nothing", "--dry-run"
    )


def test_fairseqs_placeholder_raises_no_warning_and_no_difference(tmp_path):
    def checkpoint(garbage, name):
        model = {
            "encoder.version": torch.tensor([3.0]),
            "encoder.embed_positions._float_tensor": torch.tensor([garbage]),
        }
        return save({"args": argparse.Namespace(), "model": model, "optimizer_history": []}, tmp_path / name)

    small, found = rewritten("shrink", checkpoint(4e33, "a.pt"))
    assert not found["warnings"] and found["cast"]["lossless"] and small["model"]["encoder.version"] == 3
    run("diff", tmp_path / "a.pt", checkpoint(torch.nan, "b.pt"), status=0)
    run("verify", tmp_path / "rewritten.pt", status=0)


def test_what_merely_happens_to_be_equal_is_never_tied(tmp_path):
    layer, moment, vector = torch.nn.Linear(4, 4), torch.randn(4, 4), torch.randn(4)
    twin = torch.nn.Linear(4, 4)
    twin.load_state_dict(layer.state_dict())
    model = {"a.bias": torch.zeros(4), "b.bias": torch.zeros(4), "c.bias": vector, "d.bias": vector.clone()}
    model |= {"a.weight": torch.zeros(4, 4), "b.weight": torch.zeros(4, 4)}
    optimizer = {"state": {0: {"exp_avg": moment}, 1: {"exp_avg": moment.clone()}}, "param_groups": []}
    for value in (
        {"model": model, "optimizer": optimizer},
        torch.nn.Sequential(layer, twin),
        {"model": torch.nn.Sequential(layer, twin)},
    ):
        path = save(value, tmp_path / "a.pt")
        assert "duplicates" not in by_code(report("inspect", path)["findings"])
        rewritten("shrink", path, "--keep-optimizer")
        assert not any(
            tensor["tied_to"]
            for tensor in report("inspect", tmp_path / "rewritten.pt", "--tensors")["tensors"]
        )


def test_no_tie_keeps_copies_apart(tmp_path):
    weight = torch.randn(3, 3)
    path = save({"a": weight, "b": weight.clone()}, tmp_path / "a.pt")
    assert shares_storage(*rewritten("shrink", path)[0].values())
    assert not shares_storage(*rewritten("shrink", path, "--no-tie")[0].values())


@pytest.mark.parametrize(
    "wrap",
    [
        lambda live, ema: {"model": {"w": live}, "ema": {"w": ema}},
        lambda live, ema: {"state_dict": {"w": live}, "state_dict_ema": {"module.w": ema}},
        lambda live, ema: {"state_dict": {"w": live, "model_ema.w": ema}, "optimizer_states": []},
    ],
    ids=["beside", "wrapped", "prefixed"],
)
def test_ema_is_its_own_section_and_can_replace_the_weights(wrap, tmp_path):
    path = save(wrap(torch.tensor([1.0]), torch.tensor([2.0])), tmp_path / "a.pt")
    assert [section["role"] for section in report("inspect", path)["sections"]] == ["weights", "ema"]
    assert next(iter(rewritten("shrink", path, "--use-ema", "--drop-ema")[0].values())) == {"w": 2}
    assert next(iter(rewritten("shrink", path, "--drop-ema")[0].values())) == {"w": 1}
    assert "no EMA" in refusal("shrink", tmp_path / "rewritten.pt", "--use-ema", "-o", tmp_path / "b.pt")
    rewritten("strip", path)
    assert report("inspect", tmp_path / "rewritten.pt")["sections"] == report("inspect", path)["sections"]


def test_each_findings_command_saves_what_it_says(tmp_path):
    path = copy_of_fixture("mt_finetuned_2021", tmp_path).rename(tmp_path / "it's here.pt")
    findings = [finding for finding in report("inspect", path)["findings"] if finding["command"]]
    assert [finding["code"] for finding in findings] == ["optimizer", "dtype", "duplicates"]
    for finding in findings:
        saved = by_code(report(*shlex.split(finding["command"])[1:], "--force")["steps"])[finding["code"]]
        assert 0 <= saved - finding["bytes"] <= 4  # the two placeholders are cast as well


def test_outputs_are_replaced_only_on_request(tmp_path):
    path, other = save({"w": torch.ones(500)}, tmp_path / "a.pt"), save(1, tmp_path / "b.pt")
    assert "--force" in refusal("shrink", path, "-o", other)
    assert "--in-place" in refusal("shrink", path, "-o", path, "--force")
    assert "-o OUT" in refusal("shrink", path)
    assert "folder does not exist" in refusal("shrink", path, "-o", tmp_path / "nowhere" / "a.pt")
    assert "--compress does not apply" in refusal("shrink", path, "-o", tmp_path / "c.pt", "--compress", "3")
    assert report("shrink", path, "--dry-run")["output"].endswith("a.small.pt")
    (tmp_path / "link.pt").symlink_to(path)
    run("shrink", tmp_path / "link.pt", "--in-place")
    assert load(path)["w"].dtype == torch.float16 and load(other) == 1
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["a.pt", "b.pt", "link.pt"]


@pytest.mark.parametrize("name", ["a.pt", "a.safetensors", "a.h5", "a.npz"])
def test_a_full_disk_leaves_the_old_file(name, tmp_path):
    path = save({"w": torch.randn(100_000)}, tmp_path / "in.pt")
    (tmp_path / name).write_text("old")
    flags = ["--compress", "1"] if name == "a.h5" else []
    message = refusal(
        "convert",
        path,
        "-o",
        tmp_path / name,
        "--force",
        *flags,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert name in message and "nothing was changed" in message
    assert (tmp_path / name).read_text() == "old" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_a_long_run_shows_progress_and_an_interrupted_one_leaves_nothing(interruption, tmp_path):
    # Compressing 16 GiB of one repeated row takes long, and takes next to no disk.
    path = save({"w": torch.ones(1, 1 << 18).expand(1 << 14, -1)}, tmp_path / "in.pt")
    (tmp_path / "out.h5").write_text("old")
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [BIN / "ckpt", "convert", path, "-o", tmp_path / "out.h5", "--force", "--compress", "1"],
        stderr=terminal,
        # A shell starts background jobs with SIGINT ignored, and ckpt leaves it so.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    try:
        shown = b""
        while b"compressing" not in shown:
            shown += os.read(screen, 1000)
        process.send_signal(interruption)
        assert process.wait(timeout=60) == -interruption
    finally:
        process.kill()
    os.close(screen)
    assert (tmp_path / "out.h5").read_text() == "old" and len(list(tmp_path.iterdir())) == 2
