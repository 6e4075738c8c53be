"""The files that real FSDP, fairseq, megatron-core and fairscale's layers save on each rank are one model."""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import peft
import pytest
import torch
import torch.distributed.checkpoint as dcp
import transformers
from real_fairseq import load_model
from safetensors.torch import load_file, save_file
from toolkit import FAIRSEQ, assert_same, by_code, load, refusal, report, run, save, shares_storage

ACTOR = "verl{}/global_step_3/actor"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    script = Path(__file__).with_name("real_shards.py")
    subprocess.run([sys.executable, script, folder], check=True, timeout=900, stdout=subprocess.DEVNULL)
    return folder


@pytest.fixture
def copy(saved, tmp_path):
    return lambda name: Path(shutil.copytree(saved / name, tmp_path / Path(name).name))


def joined(path, folder, command="convert"):
    found = report(command, path, "-o", folder / "joined.pt", "--force")
    return load(folder / "joined.pt"), found


def by_name(state):
    """DCP spells every key as text, and the order of the keys is the ranks' own."""
    if isinstance(state, torch.Tensor):
        return state.detach()  # less what FSDP notes on it
    if isinstance(state, list):
        return [by_name(item) for item in state]
    if not isinstance(state, dict):
        return state
    return {str(key): by_name(state[key]) for key in sorted(state, key=str)}


def assert_same_state(ours, theirs):
    assert_same(by_name(ours), by_name(theirs))


def change(path, edit):
    state = load(path)
    edit(state)
    save(state, path)


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "name",
    [
        *(f"{kind}{ranks}" for ranks in (2, 3) for kind in ("both", "llama2_", "llama3_")),
        *(f"dcp_{kind}{ranks}" for ranks in (2, 3) for kind in ("safetensors", "alone", "huggingface")),
        *("fsdp1", "hybrid", "fsdp_tp", "placed"),
    ],
)
def test_a_folder_joins_bit_for_bit(saved, name, tmp_path):
    assert_same_state(joined(saved / name, tmp_path)[0], load(saved / f"{name}.whole.pt"))
    found = report("inspect", saved / name)
    assert found["file_bytes"] == sum(path.stat().st_size for path in (saved / name).iterdir())
    assert "rank_file" not in by_code(found["findings"])
    assert report("verify", saved / name)["faults"] == []


@pytest.mark.parametrize("ranks", [2, 3])
def test_verls_save(saved, ranks, tmp_path):
    actor, whole = saved / ACTOR.format(ranks), saved / f"verl{ranks}.whole.pt"
    for path in (actor, actor.parent, actor / "model.pt"):
        assert_same_state(joined(path, tmp_path)[0], load(whole))
    assert joined(actor, tmp_path)[1]["warning_codes"] == ["left_out"]
    assert_same_state(
        joined(actor / "optim.pt", tmp_path)[0], load(saved / f"both{ranks}.whole.pt")["optimizer"]
    )
    found = report("inspect", actor)
    assert found["format"] == "dtensor" and found["warnings"] == []
    assert {"weights", "optimizer"} <= {section["role"] for section in found["sections"]}
    assert {tensor["status"] for tensor in report("diff", whole, actor, "--only", "*.weight")["tensors"]} <= {
        "same"
    }

    one = report("inspect", actor / f"model_world_size_{ranks}_rank_1.pt")
    assert "rank_file" in by_code(one["findings"]) and str(actor / "model.pt") in one["warnings"][0]


def test_a_folder_with_a_config_becomes_a_model_that_transformers_loads(saved, tmp_path):
    model_in = transformers.AutoModelForCausalLM.from_pretrained
    report("convert", saved / "lm", "-o", tmp_path / "model")
    assert names_in(tmp_path / "model") == ["config.json", "model.safetensors"]
    assert (
        load_file(tmp_path / "model/model.safetensors").keys()
        == load_file(saved / "lm.whole/model.safetensors").keys()
    )
    assert_same_state(model_in(tmp_path / "model").state_dict(), model_in(saved / "lm.whole").state_dict())
    report("cast", saved / "lm", "--dtype", "bf16", "-o", tmp_path / "half", "--max-shard-size", "2KB")
    assert model_in(tmp_path / "half").dtype == torch.bfloat16


@pytest.mark.parametrize("keys", [[], ["model"], ["app", "model"]], ids="/".join)
def test_so_does_a_distributed_checkpoint_with_its_optimizer(keys, saved, tmp_path):
    model_in = transformers.AutoModelForCausalLM.from_pretrained
    model = model_in(saved / "lm.whole")
    optimizer = torch.optim.Adam(model.parameters(), 0)
    model(torch.tensor([[1, 2]])).logits.sum().backward()
    optimizer.step()
    state = {"model": model.state_dict(), "optim": optimizer.state_dict()} if keys else model.state_dict()
    dcp.save({"app": state} if "app" in keys else state, checkpoint_id=tmp_path / "dcp", no_dist=True)
    model.config.save_pretrained(tmp_path / "dcp")

    report("convert", tmp_path / "dcp", "-o", tmp_path / "model")
    assert set(load_file(tmp_path / "model/model.safetensors")) <= set(model.state_dict())
    assert_same_state(model_in(tmp_path / "model").state_dict(), model.state_dict())
    report("quantize", tmp_path / "dcp", "--type", "int8", "-o", tmp_path / "int8")
    assert not model_in(tmp_path / "int8", output_loading_info=True)[1]["missing_keys"]
    assert ("optim" in joined(tmp_path / "dcp", tmp_path)[0]) == (keys == ["model"])


def test_a_model_in_pefts_wrapper_is_merged_as_the_refusal_says(saved, tmp_path):
    model_in = transformers.AutoModelForCausalLM.from_pretrained
    model = peft.get_peft_model(model_in(saved / "lm.whole"), peft.LoraConfig(init_lora_weights=False))
    dcp.save(model.state_dict(), checkpoint_id=tmp_path / "dcp", no_dist=True)
    model.config.save_pretrained(tmp_path / "dcp")
    model.save_pretrained(tmp_path / "adapter")

    hint = refusal("convert", tmp_path / "dcp", "-o", tmp_path / "merged")
    report(*shlex.split(hint.split("`")[1])[1:], tmp_path / "dcp", "-o", tmp_path / "base")
    report("merge", tmp_path / "base", tmp_path / "adapter", "-o", tmp_path / "merged")
    torch.testing.assert_close(
        model_in(tmp_path / "merged").state_dict(), model.merge_and_unload().state_dict()
    )


@pytest.mark.parametrize("ranks", [2, 3])
def test_fairseqs_shards(saved, ranks, tmp_path):
    path, whole = saved / f"fairseq{ranks}/checkpoint_last.pt", load(saved / f"fairseq{ranks}.whole.pt")
    ours, found = joined(path, tmp_path)
    assert_same_state(ours["model"], whole)
    assert shares_storage(
        *(ours["model"][f"decoder.{name}.weight"] for name in ("embed_tokens", "output_projection"))
    )
    assert found["warning_codes"] == ["cannot_resume"] and "fsdp_metadata" not in ours
    shards = [load(path.with_name(f"checkpoint_last-shard{rank}.pt")) for rank in range(ranks)]
    assert_same(ours["last_optimizer_state"], {"ranks": [shard["last_optimizer_state"] for shard in shards]})

    assert joined(path, tmp_path, "strip")[1]["warnings"] == []
    model = load_model(tmp_path / "joined.pt", FAIRSEQ / "mt_fp32/data-bin")
    assert all(torch.equal(value, whole[name]) for name, value in model.named_parameters())
    assert report("verify", path)["faults"] == []


@pytest.mark.parametrize("name", ["megatron", "megatron_virtual"])
def test_megatrons_ranks(saved, name, tmp_path):
    for path in (saved / name, saved / name / "iter_0000007"):
        ours, found = joined(path, tmp_path)
        assert_same_state(ours["model"], load(saved / f"{name}.whole.pt"))
    assert ours["args"].tensor_model_parallel_size == ours["args"].pipeline_model_parallel_size == 1
    assert len(ours["optimizer"]["ranks"]) == 4 and found["warning_codes"] == ["cannot_resume"]
    found = report("inspect", saved / name)
    assert (found["format"], found["layout"]) == ("megatron", "megatron")
    assert "rank_file" not in by_code(found["findings"])
    assert "rank_file" in by_code(report("inspect", path / "mp_rank_01_000/model_optim_rng.pt")["findings"])
    run("convert", path, "-o", tmp_path / "flat.safetensors")


def test_megatrons_older_nested_names(tmp_path):
    """The files are made here, after the layout of Megatron-LM's legacy models."""
    words, first, second = torch.randn(8, 4), torch.randn(2, 6, 4), torch.randn(2, 4, 6)
    args = argparse.Namespace(tensor_model_parallel_size=2, pipeline_model_parallel_size=2, num_layers=2)
    for stage in range(2):
        for rank in range(2):
            layer = {
                "layers.0.mlp.dense_h_to_4h.weight": first[stage].chunk(2)[rank],
                "layers.0.mlp.dense_4h_to_h.weight": second[stage].chunk(2, 1)[rank],
            }
            model, embedding = {"language_model": {"encoder": layer}}, {"weight": words.chunk(2)[rank]}
            if stage == 0:
                model["language_model"]["embedding"] = {"word_embeddings": embedding}
            else:
                model["word_embeddings_for_head"] = embedding
            (folder := tmp_path / f"release/mp_rank_0{rank}_00{stage}").mkdir(parents=True)
            save({"args": args, "checkpoint_version": 3.0, "model": model}, folder / "model_optim_rng.pt")
    layers = {f"layers.{n}.mlp.dense_h_to_4h.weight": first[n] for n in range(2)}
    layers |= {f"layers.{n}.mlp.dense_4h_to_h.weight": second[n] for n in range(2)}
    whole = {"language_model": {"encoder": layers, "embedding": {"word_embeddings": {"weight": words}}}}
    assert_same_state(joined(tmp_path / "release", tmp_path)[0]["model"], whole)


def test_llamas_shards_become_a_folder_of_one(copy, saved, tmp_path):
    folder = copy("llama3_2")
    (folder / "tokenizer.model").write_text("pieces")
    (folder / "checklist.chk").write_text("sums")
    report("convert", folder, "-o", tmp_path / "one")
    assert names_in(tmp_path / "one") == ["consolidated.00.pth", "params.json", "tokenizer.model"]
    assert_same_state(load(tmp_path / "one/consolidated.00.pth"), load(saved / "llama3_2.whole.pt"))
    assert report("inspect", tmp_path / "one")["format"] == "folder"
    refusal("convert", folder, "-o", tmp_path / "other", "--to", "huggingface")


@pytest.mark.parametrize(
    ("name", "inside", "shard"),
    [
        (ACTOR.format(3), "", "model_world_size_3_rank_0.pt"),
        (ACTOR.format(3), "", "model_world_size_3_rank_2.pt"),
        ("fairseq3", "checkpoint_last.pt", "checkpoint_last-shard0.pt"),
        ("fairseq3", "checkpoint_last.pt", "checkpoint_last-shard2.pt"),
        ("llama2_2", "", "consolidated.01.pth"),
        ("llama3_3", "", "consolidated.00.pth"),
        ("megatron/iter_0000007", "", "mp_rank_01_001/model_optim_rng.pt"),
        ("dcp_huggingface3", "", "shard-00002-model-00001-of-00001.safetensors"),
        ("dcp_alone3", "", "__2.metadata"),
        ("dcp_alone3", "", "__1_0.distcp"),
    ],
)
def test_an_absent_shard_is_named(copy, name, inside, shard):
    folder = copy(name)
    (folder / shard).unlink()
    assert shard in refusal("convert", folder / inside, "--dry-run")
    assert shard in report("verify", folder / inside, status=1)["faults"][0]["message"]
    assert shard in "".join(each["problem"] or "" for each in report("du", folder)["checkpoints"])


def test_only_a_config_shows_that_the_last_safetensors_shard_is_absent(saved, tmp_path):
    whole = load_file(saved / "lm.whole/model.safetensors")
    halves = {name: value.chunk(2)[0].clone() for name, value in whole.items()}
    places = json.dumps({name: {"saved_offsets": [0] * value.dim()} for name, value in halves.items()})
    save_file(
        halves, tmp_path / "shard-00001-model-00001-of-00001.safetensors", {"DCP_SHARDING_INFO": places}
    )
    assert report("inspect", tmp_path)["warning_codes"] == ["ranks_unknown"]
    shutil.copy(saved / "lm.whole/config.json", tmp_path)
    assert "shard-00002-model" in refusal("inspect", tmp_path)


def test_the_model_can_do_without_a_shard_of_its_optimizer(copy, saved, tmp_path):
    actor = copy(ACTOR.format(2))
    (actor / "optim_world_size_2_rank_1.pt").unlink()
    assert_same_state(joined(actor, tmp_path)[0], load(saved / "verl2.whole.pt"))
    assert "optim_world_size_2_rank_1.pt" in report("verify", actor, status=1)["faults"][0]["message"]


def test_shards_of_different_saves_are_refused(copy, saved):
    folder = copy("fairseq2")
    shutil.copy(folder / "checkpoint_1_1-shard1.pt", folder / "checkpoint_last-shard1.pt")
    assert "checkpoint_last-shard1.pt: its num_updates is 1" in refusal(
        "inspect", folder / "checkpoint_last.pt"
    )
    shutil.copy(folder / "checkpoint_1_2-shard0.pt", folder / "checkpoint_1_2-shard1.pt")
    assert "saved by rank 0" in refusal("inspect", folder / "checkpoint_1_2.pt")

    actor = copy(ACTOR.format(2))
    shutil.copy(saved / "verl2/global_step_1/actor/optim_world_size_2_rank_1.pt", actor)
    assert "step differ" in report("verify", actor, status=1)["faults"][0]["message"]
    shutil.copy(actor / "model_world_size_2_rank_0.pt", actor / "model_world_size_2_rank_1.pt")
    assert "gaps" in refusal("inspect", actor)
    shutil.copy(saved / ACTOR.format(3) / "model_world_size_3_rank_2.pt", actor)
    assert "two saves" in refusal("inspect", actor)

    folder = copy("megatron/iter_0000007")
    change(folder / "mp_rank_00_001/model_optim_rng.pt", lambda state: state.update(iteration=8))
    assert "its iteration is 8" in refusal("inspect", folder)


def test_copies_must_agree(copy, tmp_path):
    folder = copy("llama2_2")
    change(folder / "consolidated.01.pth", lambda state: state["norm.weight"].add_(1))
    assert "copies of norm.weight differ" in refusal("inspect", folder)
    folder = copy("megatron/iter_0000007")
    change(
        folder / "mp_rank_00_001/model_optim_rng.pt",
        lambda state: state["model"]["output_layer.weight"].add_(1),
    )
    assert "word_embeddings.weight differ" in refusal("inspect", folder)

    # The old container has no checksums, so a large copy is compared as it is read.
    (folder := tmp_path / "old").mkdir()
    weight = torch.randn(300, 300)
    for is_same in (True, False):
        for rank in range(2):
            weight[-1, -1] = 0 if is_same else rank
            path = folder / f"model_world_size_2_rank_{rank}.pt"
            save({"fc.weight": weight}, path, _use_new_zipfile_serialization=False)
        result = run("convert", folder, "-o", tmp_path / f"{is_same}.pt", status=0 if is_same else 2)
    assert "fc.weight differ" in result.stderr and not (tmp_path / "False.pt").exists()


def test_what_does_not_say_how_it_was_split_is_refused(copy, saved):
    assert "local state dict" in refusal("inspect", saved / "flat")
    assert "Partial" in refusal("inspect", saved / "partial")
    assert "do not say how" in refusal("inspect", saved / "fsdp1/optim.pt")
    folder = copy("llama3_2")
    for shard in folder.glob("*.pth"):
        change(shard, lambda state: state.update({"layers.0.lora.weight": torch.zeros(2, 12)}))
    assert "layers.0.lora.weight" in refusal("inspect", folder)
    (folder / "params.json").unlink()
    assert "params.json" in refusal("inspect", folder)
    folder = copy("megatron/iter_0000007")
    for shard in folder.glob("*_000/*.pt"):
        change(shard, lambda state: state["model"].update({"decoder.layers.0.mixer.A_log": torch.zeros(2)}))
    assert "mixer.A_log" in refusal("inspect", folder)


def test_nothing_overwrites_one_shard(copy, saved):
    fairseq, megatron, lm = copy("fairseq2"), copy("megatron/iter_0000007"), copy("lm")
    shard, rank = fairseq / "checkpoint_last-shard1.pt", megatron / "mp_rank_01_000"
    for path in (
        shard,
        fairseq,
        fairseq / "checkpoint_last.pt",
        rank,
        rank / "model_optim_rng.pt",
        megatron,
        lm,
    ):
        refusal("strip", path, "--in-place")
    assert "in place" in refusal("convert", lm, "--in-place", "--to", "huggingface")
    assert "other shards" in refusal("convert", saved / "verl2.whole.pt", "-o", shard, "--force")
    assert shard.read_bytes() == (saved / "fairseq2" / shard.name).read_bytes()


def test_a_set_is_one_save_of_a_run(copy, tmp_path):
    folder = copy("fairseq3")
    usage = report("du", folder)
    steps = {Path(each["path"]).name: each["step"] for each in usage["checkpoints"] if each["save"]}
    assert len(steps) == len(usage["checkpoints"]) == 5 and steps["checkpoint_1_2.pt"] == 2
    assert sum(each["bytes"] for each in usage["checkpoints"]) + usage["other_bytes"] == usage["bytes"]
    assert len(report("diff", folder)["checkpoints"]) == 3

    report("average", folder, "--last", "2", "-o", tmp_path / "mean.pt")
    name = "decoder.layers.0.fc1.weight"
    last = [
        joined(folder / f"checkpoint_1_{step}.pt", tmp_path)[0]["model"][name].double() for step in (2, 3)
    ]
    assert torch.equal(load(tmp_path / "mean.pt")["model"][name], (sum(last) / 2).float())

    (folder / "checkpoint_1_2-shard1.pt").unlink()
    before = {name: (folder / name).read_bytes() for name in names_in(folder)}
    found = report("clean", folder, "--keep-last", "1", "--strip", "--yes")
    assert found["removed"] == [str(folder / "checkpoint_1_1.pt")] and found["stripped"] == []
    kept = {name: data for name, data in before.items() if not name.startswith("checkpoint_1_1-")}
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == kept


def test_clean_takes_folders_of_ranks_whole(copy, tmp_path):
    folder = copy("verl2")
    (folder / "latest_checkpointed_iteration.txt").write_text("1")
    before = names_in(folder)
    report("clean", folder, "--order", "name", "--keep-last", "1", "--strip", "--yes")
    assert names_in(folder) == [name for name in before if not name.startswith("global_step_2")]

    # Numbered files of one shape look like a run.
    (ranks := tmp_path / "ranks").mkdir()
    for rank in range(2):
        shutil.copy(
            folder / f"global_step_3/actor/model_world_size_2_rank_{rank}.pt", ranks / f"model{rank}.pt"
        )
    for path in (folder / "global_step_3/actor", copy("llama2_3"), copy("megatron/iter_0000007"), ranks):
        before = names_in(path)
        run("clean", path, "--order", "name", "--yes", status=(0, 2))
        assert names_in(path) == before


def test_a_pack_holds_the_whole_set(saved, tmp_path):
    for path in (saved / "fairseq2/checkpoint_last.pt", saved / ACTOR.format(3), saved / "megatron"):
        run("pack", path, "-o", tmp_path / "set.ckpack", "--force")
        report("diff", path, tmp_path / "set.ckpack", status=0)
        run("unpack", tmp_path / "set.ckpack", "-o", tmp_path / path.stem)
    assert names_in(tmp_path / "checkpoint_last") == [f"checkpoint_last-shard{rank}.pt" for rank in range(2)]

    first, second = (saved / f"fairseq2/checkpoint_1_{step}.pt" for step in (1, 2))
    run("pack", second, "--base", first, "-o", tmp_path / "later.ckpack")
    report("diff", second, tmp_path / "later.ckpack", status=0)
