"""Real fairseq uses what the toolkit writes."""

import argparse
import importlib
import shutil

import pytest
import torch
from toolkit import (
    FAIRSEQ,
    assert_same,
    copy_of_fixture,
    fixture,
    load,
    refusal,
    report,
    rewritten,
    run,
    save,
    shares_storage,
)

pytestmark = pytest.mark.fairseq


@pytest.fixture(scope="module")
def fairseq():
    return importlib.import_module("real_fairseq")


def shrunk(name, folder, *flags):
    run("shrink", fixture(name), "-o", folder / "small.pt", *flags)
    return folder / "small.pt"


@pytest.mark.parametrize(
    "name",
    [
        "mt_finetuned_2021",
        "mt_dictconfig",
        "mt_old_keys",
        "lm_old_gbw",
        "lm_adaptive",
        "roberta_cls",
        "fconv_wp",
    ],
)
def test_validates_a_shrunk_checkpoint(name, fairseq, tmp_path):
    tolerance = 1e-5 if name == "mt_finetuned_2021" else 5e-3  # only that cast is lossless
    assert fairseq.validation_loss(name, shrunk(name, tmp_path)) == pytest.approx(
        fairseq.expected(name)["valid"]["loss"], abs=tolerance
    )


def test_generates_and_finetunes_from_a_shrunk_checkpoint(fairseq, tmp_path):
    name = "mt_finetuned_2021"
    small, expected = shrunk(name, tmp_path), fairseq.expected(name)
    assert fairseq.best_translations(name, small) == [
        sentence["hypos"][0]["text"] for sentence in expected["generate"][0]["sentences"]
    ]
    loss = fairseq.trained_loss(
        "mt_fp32", small, "--finetune-from-model checkpoint_last.pt --max-update 2", tmp_path
    )
    assert loss == pytest.approx(expected["valid"]["loss"], abs=0.05) and loss != expected["valid"]["loss"]


def test_the_ema_lies_over_the_live_weights(fairseq, tmp_path):
    small = shrunk("mt_ema", tmp_path, "--use-ema", "--dtype", "keep")
    assert fairseq.validation_loss("mt_ema", small) == pytest.approx(3.200, abs=5e-4)
    model = load(small)["model"]
    assert model["encoder.version"] == 3 and shares_storage(
        model["encoder.embed_tokens.weight"], model["decoder.output_projection.weight"]
    )


@pytest.mark.parametrize(
    "name", ["lm_old_gbw", "mt_fp32", "mt_dictconfig", "lm_adaptive", "roberta_cls", "fconv_wp"]
)
def test_weights_only_files_load_in_both(name, fairseq, tmp_path):
    small = shrunk(name, tmp_path, "--weights-only", "--dtype", "keep")
    assert load(small, weights_only=True)["args"] is None
    assert all(entry["weights_only"] for entry in report("verify", small)["imports"])
    assert fairseq.validation_loss(name, small, weights_only=True) == pytest.approx(
        fairseq.expected(name)["valid"]["loss"], abs=1e-5
    )


def test_weights_only_upgrades_a_translation_model_of_the_args_era(fairseq, tmp_path):
    state = load(fixture("mt_fp32"))
    state["args"] = state.pop("cfg")["model"]
    run("convert", save(state, tmp_path / "old.pt"), "-o", tmp_path / "new.pt", "--weights-only")
    expected = fairseq.expected("mt_fp32")
    assert fairseq.validation_loss("mt_fp32", tmp_path / "new.pt", weights_only=True) == pytest.approx(
        expected["valid"]["loss"], abs=1e-5
    )
    assert (
        fairseq.best_translations("mt_fp32", tmp_path / "new.pt", weights_only=True)[0]
        == expected["generate"][0]["sentences"][0]["hypos"][0]["text"]
    )


@pytest.mark.parametrize("name", ["mt_fp32", "lm_old_gbw"])
def test_validates_what_is_recovered_from_a_cut_in_the_optimizer_state(name, fairseq, tmp_path):
    path = copy_of_fixture(name, tmp_path)
    if name == "lm_old_gbw":  # the legacy format orders storages by address, so the optimizer is not last
        save(load(path), path)
    path.write_bytes(path.read_bytes()[: -45_000 if name == "mt_fp32" else -20_000])
    recovered, found = rewritten("recover", path)
    assert found["lost"] and all(lost.startswith("last_optimizer_state/") for lost in found["lost"])
    assert "last_optimizer_state" not in recovered
    assert fairseq.validation_loss(name, tmp_path / "rewritten.pt") == pytest.approx(
        fairseq.expected(name)["valid"]["loss"], abs=1e-5
    )


@pytest.mark.parametrize("name", ["mt_fp32", "mt_fp16"])
def test_rows_follow_their_symbols_to_a_new_dictionary(name, fairseq, tmp_path):
    data = shutil.copytree(FAIRSEQ / name / "data-bin", tmp_path / "data")
    lines = (data / "dict.en.txt").read_text().splitlines()
    for language in ("de", "en", "fr"):
        (data / f"dict.{language}.txt").write_text("\n".join([lines[9], "fresh 1", *lines[:5]]) + "\n")
    path = copy_of_fixture(name, tmp_path)
    new, _ = rewritten(
        "edit",
        path,
        "--old-dict",
        FAIRSEQ / name / "data-bin/dict.en.txt",
        "--new-dict",
        data / "dict.en.txt",
    )

    old, rows = (
        load(path),
        [0, 1, 2, 3, 13, None, 4, 5, 6, 7, 8, 64, 65, 66],
    )  # the last three are language tokens

    def follow(table, filler):
        return torch.stack([filler if row is None else table[row] for row in rows])

    embedding = old["model"]["encoder.embed_tokens.weight"]
    model = fairseq.load_model(tmp_path / "rewritten.pt", data)
    assert torch.equal(
        model.decoder.output_projection.weight, follow(embedding, embedding.double().mean(0).float())
    )
    before, after = (state["last_optimizer_state"]["state"][0]["exp_avg"].flatten() for state in (old, new))
    assert torch.equal(
        after,
        torch.cat([follow(before[: 67 * 16].view(67, 16), torch.zeros(16)).flatten(), before[67 * 16 :]]),
    )


def test_a_dictionary_that_does_not_fit_is_refused(tmp_path):
    (tmp_path / "dict.txt").write_text("".join(f"w{index} 1\n" for index in range(500)))
    flags = [
        "--old-dict",
        tmp_path / "dict.txt",
        "--new-dict",
        tmp_path / "dict.txt",
        "-o",
        tmp_path / "a.pt",
    ]
    assert "504 rows (4 special symbols and 500 entries)" in refusal("edit", fixture("mt_fp32"), *flags)
    (tmp_path / "dict.txt").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal("edit", fixture("mt_fp32"), *flags)


@pytest.mark.parametrize("name", ["mt_fp32", "mt_dictconfig"])
def test_a_setting_changes_wherever_it_is_repeated(name, fairseq, tmp_path):
    cfg = rewritten(
        "edit",
        copy_of_fixture(name, tmp_path),
        "--set",
        "max_tokens=99",
        "--set",
        "dropout=0.5",
        "--set",
        "langs=de,en,fr",
    )[0]["cfg"]
    assert cfg["dataset"]["max_tokens"] == cfg["model"].max_tokens == 99
    assert (
        fairseq.load_model(
            tmp_path / "rewritten.pt", FAIRSEQ / name / "data-bin", langs=["de", "en", "fr"]
        ).encoder.dropout_module.p
        == 0.5
    )


def test_presets_are_fairseqs(fairseq, tmp_path):
    from fairseq.models import ARCH_CONFIG_REGISTRY
    from fairseq.models.transformer_lm import base_lm_architecture

    model = {f"{side}.layers.0.fc1.weight": torch.ones(2, 1) for side in ("encoder", "decoder")}
    checked = 0
    for arch, fill in {**ARCH_CONFIG_REGISTRY, "transformer_lm": base_lm_architecture}.items():
        args = argparse.Namespace(arch=arch)
        found = report(
            "config", save({"args": args, "model": model, "optimizer_history": []}, tmp_path / "a.pt")
        )
        if found["dimensions"][0]["preset"] is not None:
            fill(args)
            known = [dimension for dimension in found["dimensions"] if hasattr(args, dimension["name"])]
            assert_same(
                [dimension["preset"] for dimension in known],
                [getattr(args, dimension["name"]) for dimension in known],
            )
            checked += bool(known)
    assert checked == 21
