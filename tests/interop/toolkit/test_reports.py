"""inspect, config and diff."""

import argparse

import pytest
import torch
from toolkit import ROOT, by_code, diff, fixture, refusal, report, run, save


def trained(optimizer_class, **options):
    model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 2))
    optimizer = optimizer_class(model.parameters(), lr=0.1, **options)
    model(torch.randn(3, 4)).sum().backward()
    optimizer.step()
    return model, optimizer


def message(found, code):
    return " ".join(finding["message"] for finding in found["findings"] if finding["code"] == code)


@pytest.mark.parametrize(
    ("name", "options", "kind"),
    [
        ("AdamW", {}, "(Adam), 2.1 times"),
        ("SGD", {"momentum": 0.9}, "(SGD with momentum), 1.0 times"),
        ("RMSprop", {}, "RMSprop"),
    ],
)
def test_optimizer_state_is_found_by_its_structure(name, options, kind, tmp_path):
    model, optimizer = trained(getattr(torch.optim, name), **options)
    value = {
        "generator": model.state_dict(),
        "misc": {"xyz": [optimizer.state_dict()]},
        "rng_state": torch.get_rng_state(),
    }
    found = report("inspect", save(value, tmp_path / "a.pt"))
    assert [(section["name"], section["role"]) for section in found["sections"]] == [
        ("weights", "weights"), ("misc/xyz/0", "optimizer"), ("rng_state", "other"),
    ]  # fmt: skip
    assert found["parameters"] == 58 and kind in message(found, "optimizer")


def test_a_pickled_optimizer_shares_its_parameters_with_the_weights(tmp_path):
    model, optimizer = trained(torch.optim.SGD, momentum=0.9)
    found = report(
        "inspect", save({"model": model, "trainer": optimizer}, tmp_path / "a.pt"), "--by", "module"
    )
    assert [(section["role"], section["bytes"]) for section in found["sections"]] == [
        ("weights", 232),
        ("optimizer", 232),
    ]
    assert [(module["name"], module["bytes"]) for module in found["modules"]][:2] == [("0", 160), ("1", 72)]


def test_master_weights_are_named(tmp_path):
    state = {"state": {}, "param_groups": [], "master_weights": [torch.ones(256)]}
    found = report(
        "inspect", save({"model": {"w": torch.ones(256).half()}, "optimizer": state}, tmp_path / "a.pt")
    )
    assert "1.0 KiB of master weights" in message(found, "optimizer")


def test_settings_that_say_fp16_over_fp32_tensors_are_a_finding():
    found = report("inspect", fixture("mt_finetuned_2021"))
    assert list(found["sections"][0]["by_dtype"]) == ["float32"]
    assert "say fp16, but the weights are stored as float32" in message(found, "settings_mismatch")
    assert "say fp16" not in message(report("inspect", fixture("mt_pretrained_half")), "settings_mismatch")


def test_shared_embeddings_that_differ_are_a_finding(tmp_path):
    model = {
        "encoder.embed_tokens.weight": torch.randn(4, 2),
        "decoder.embed_tokens.weight": torch.randn(4, 2),
    }
    value = {"args": argparse.Namespace(share_all_embeddings=True), "model": model, "optimizer_history": []}
    assert "hold different tensors" in message(
        report("inspect", save(value, tmp_path / "a.pt")), "settings_mismatch"
    )


def test_weights_that_fit_bfloat16_are_found(tmp_path):
    found = report("inspect", save({"w": (torch.randn(100) * 1e-9).bfloat16().float()}, tmp_path / "a.pt"))
    assert by_code(found["findings"]) == {"dtype": 200} and "fits bfloat16" in found["findings"][0]["message"]
    assert not report("inspect", save({"w": torch.randn(100), "norm": torch.ones(4)}, tmp_path / "b.pt"))[
        "findings"
    ]


def test_quick_says_what_it_could_not_confirm():
    full, quick = (report("inspect", ROOT / "samples/finetuned.pt", *flags) for flags in ([], ["--quick"]))
    assert quick["sections"] == full["sections"] and quick["parameters"] == full["parameters"] + 2 * 2000 * 32
    assert by_code(quick["findings"])["possible_duplicates"] == by_code(full["findings"])["duplicates"]
    assert len(quick["unconfirmed"]) == 2 and not full["unconfirmed"]
    assert "--quick" in refusal("inspect", ROOT / "samples/finetuned.pt", "--quick", "--hash")


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.float32, torch.bfloat16, torch.int64, torch.float8_e5m2]
)
def test_statistics(dtype, tmp_path):
    values = (torch.randn(1_300_001) * 3 + 1).to(dtype)
    stats = report("inspect", save(values, tmp_path / "a.pt"), "--stats")["tensors"][0]["stats"]
    exact = values.double()
    expected = {
        "min": exact.min(),
        "max": exact.max(),
        "mean": exact.mean(),
        "std": exact.std(correction=0),
        "zeros": (exact == 0).sum(),
    }
    assert stats == pytest.approx(
        {name: value.item() for name, value in expected.items()} | {"nan": 0, "inf": 0}, rel=1e-9
    )


@pytest.mark.parametrize(
    ("name", "stored_as"), [("mt_fp32", "cfg (dict)"), ("mt_dictconfig", "cfg (DictConfig)")]
)
def test_config_reads_the_newer_generations(name, stored_as):
    found = report("config", fixture(name))
    assert found["stored_as"] == stored_as
    assert {key: found["settings"][key] for key in ("task", "optimizer", "lr", "max_tokens")} == {
        "task": "translation_multi_simple_epoch", "optimizer": "adam", "lr": [0.01], "max_tokens": 400,
    }  # fmt: skip
    assert [dimension["actual"] for dimension in found["dimensions"]] == [67, 16, 32, 2, 16, 32, 2]


def test_config_gives_true_dimensions_and_the_batch_of_an_old_language_model():
    found = report("config", fixture("lm_old_gbw"))
    assert found["stored_as"] == "args (Namespace)"
    assert {"name": "decoder_embed_dim", "actual": 32, "stored": 32, "preset": 512} in found["dimensions"]
    assert "transformer_lm_gbw" in found["disagreements"][0]
    assert [found["batch"][f"tokens_per_{unit}"] for unit in ("sample", "device", "update")] == [64, 64, 192]
    assert (found["settings"]["lr"], found["settings"]["min_lr"]) == ([1.0], 0.0001)
    assert "192 tokens" in run("config", fixture("lm_old_gbw")).stdout


def test_config_counts_whole_blocks_devices_and_accumulation(tmp_path):
    args = argparse.Namespace(
        max_tokens=3000, tokens_per_sample=1024, distributed_world_size=8, update_freq=[1, 4]
    )
    batch = report("config", save({"args": args, "model": {}, "optimizer_history": []}, tmp_path / "a.pt"))[
        "batch"
    ]
    assert (batch["tokens_per_device"], batch["tokens_per_update"], batch["samples_per_update"]) == (
        2048,
        65536,
        64,
    )


def test_config_reads_other_layouts(tmp_path):
    value = {"state_dict": {}, "epoch": 3, "hyper_parameters": {"batch_size": 16, "opt": {"lr": 0.5}}}
    found = report("config", save(value, tmp_path / "a.pt"))
    assert found["layout"] == "lightning" and found["batch"]["samples_per_update"] == 16
    assert found["settings"] == {
        "hyper_parameters/batch_size": 16,
        "hyper_parameters/opt/lr": 0.5,
        "epoch": 3,
    }


def test_diff_measures_movement_across_dtypes_and_shows_what_stayed_frozen(tmp_path):
    old = {
        "body.0.weight": torch.randn(1500, 900).half(),
        "stem.weight": torch.randn(5).half(),
        "gone": torch.ones(1),
        "grown": torch.ones(2),
    }
    new = {
        "body.0.weight": old["body.0.weight"] + torch.randn(1500, 900) / 9,
        "stem.weight": old["stem.weight"].float(),
        "new": torch.ones(3),
        "grown": torch.ones(4),
    }
    found = report("diff", save(old, tmp_path / "a.pt"), save(new, tmp_path / "b.pt"), status=1)
    tensors = {tensor["path"]: tensor for tensor in found["tensors"]}
    assert {path: tensor["status"] for path, tensor in tensors.items()} == {
        "body.0.weight": "changed",
        "stem.weight": "same",
        "new": "added",
        "grown": "reshaped",
        "gone": "removed",
    }
    a, b = old["body.0.weight"].double().flatten(), new["body.0.weight"].double().flatten()
    assert [tensors["body.0.weight"][key] for key in ("max_abs", "rel_l2", "cosine")] == pytest.approx(
        [
            (a - b).abs().max().item(),
            ((a - b).norm() / a.norm()).item(),
            torch.cosine_similarity(a, b, 0).item(),
        ],
        rel=1e-9,
    )
    assert tensors["new"]["max_abs"] is None
    assert [(module["name"], module["frozen"]) for module in found["modules"]] == [
        ("body.0", False),
        ("stem", True),
        ("grown", False),
    ]


def test_diff_tells_nan_that_stayed_from_nan_that_came(tmp_path):
    old = {"stayed": torch.tensor([torch.nan, torch.inf, 1]), "came": torch.ones(2)}
    new = {"stayed": old["stayed"].half(), "came": torch.tensor([1, torch.nan])}
    stayed, came = diff(save(old, tmp_path / "a.pt"), save(new, tmp_path / "b.pt"))["tensors"]
    assert (stayed["status"], came["status"], came["max_abs"]) == ("same", "changed", "nan")


def test_diff_of_the_real_pair():
    pair = fixture("mt_pretrained_half"), fixture("mt_finetuned_2021")
    found = report("diff", *pair, status=1)
    assert list(by_code(found["size"]["causes"])) == ["dtype", "duplicates"]
    assert {"key": "max_epoch", "before": 12, "after": 14, "status": "changed"} in found["config"]
    assert [tensor["path"] for tensor in found["tensors"] if tensor["untied"]] == [
        "model/decoder.embed_tokens.weight", "model/decoder.output_projection.weight",
    ]  # fmt: skip
    assert found["tensors"][-1]["max_abs"] is None and diff(*pair, "--all")["tensors"][-1]["max_abs"] > 0
    assert diff(*pair, "--quick")["size"] == found["size"]
    assert run("diff", *pair, status=1).stdout.splitlines()[2] == "Why the size differs"
    run("diff", pair[0], pair[0], status=0)


def test_mistakes_on_the_command_line_are_errors():
    assert "no command" in refusal("model.pt")
    assert "--nonsense" in refusal("inspect", "a.pt", "--nonsense")
    assert "missing.pt: cannot open" in refusal("inspect", "missing.pt")
    assert "ckpt diff --help" in refusal("diff")
    assert all(command in run("--help").stdout for command in ("inspect", "recover", "train", "gui"))
