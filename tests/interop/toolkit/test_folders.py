"""A folder is the checkpoint: every file counts, and an output mirrors the tree."""

import json
import shlex
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file
from toolkit import by_code, diff, refusal, report, run

TOKENS = torch.arange(8)[None]


def llama(**settings):
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        **settings,
    )
    return transformers.LlamaForCausalLM(config)


def logits(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)(TOKENS).logits


def tree(folder):
    return {
        str(path.relative_to(folder)): path.stat().st_size for path in folder.rglob("*") if path.is_file()
    }


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def edit_config(folder, *removed, **changed):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps({key: config[key] for key in config if key not in removed} | changed)
    )


@pytest.fixture
def model(tmp_path):
    llama().save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def test_every_file_is_counted_and_what_is_no_part_of_the_model_stays_behind(model, tmp_path):
    private = {
        ".env": "x",
        "wandb/run/config.yaml": "a: 1",
        "runs/events.out.tfevents.1": "",
        "train.log": "...",
    }
    put(model, {"tokenizer.json": "{}", "docs/card.md": "text", **private})
    put(tmp_path, {"private.txt": "not for release"})
    (model / "README.md").symlink_to(tmp_path / "private.txt")
    (model / "data").symlink_to(tmp_path)
    found = report("inspect", model)
    sizes = {file["name"]: file["bytes"] for file in found["files"] if file["role"] != "link"}
    assert sizes == {name: size for name, size in tree(model).items() if name != "README.md"}
    assert found["file_bytes"] == sum(sizes.values())

    found = report("shrink", model, "-o", tmp_path / "out")
    assert tree(tmp_path / "out").keys() == sizes.keys() - private.keys()
    assert found["output_bytes"] == sum(tree(tmp_path / "out").values())
    assert all(name in " ".join(found["notes"]) for name in (".env", "wandb", "runs", "train.log"))
    assert "README.md" in found["warnings"][0] and "data" in found["warnings"][0]


def test_links_of_the_hubs_cache_are_followed_and_no_others(model, tmp_path):
    repository = tmp_path / "models--owner--name"
    snapshot = repository / "snapshots" / "revision"
    snapshot.mkdir(parents=True)
    shutil.move(model, repository / "blobs")
    for blob in (repository / "blobs").iterdir():
        (snapshot / blob.name).symlink_to(f"../../blobs/{blob.name}")
    run("shrink", snapshot, "-o", tmp_path / "out", "--dtype", "keep")
    assert torch.equal(logits(tmp_path / "out"), logits(snapshot))
    (snapshot / "model.safetensors").unlink()
    (snapshot / "model.safetensors").symlink_to(tmp_path / "out/model.safetensors")
    assert "link out of the folder" in refusal("shrink", snapshot, "-o", tmp_path / "other")


@pytest.mark.parametrize("removed", [[], ["dtype"]], ids=["declared", "undeclared"])
def test_a_shrunk_folder_loads_in_its_old_dtype(removed, model, tmp_path):
    edit_config(model, *removed)
    run("shrink", model, "-o", tmp_path / "out")
    assert load_file(tmp_path / "out/model.safetensors")["lm_head.weight"].dtype == torch.float16
    assert logits(tmp_path / "out").dtype == torch.float32
    assert torch.allclose(logits(tmp_path / "out"), logits(model), atol=1e-3)
    assert not report("inspect", tmp_path / "out")["findings"]


def test_a_named_dtype_goes_into_every_config(model, tmp_path):
    edit_config(model, text_config={"dtype": "float32"})
    run("cast", model, "-o", tmp_path / "out", "--dtype", "bf16")
    config = json.loads((tmp_path / "out/config.json").read_text())
    assert config["dtype"] == config["text_config"]["dtype"] == "bfloat16"


def save_as_torch_shards(model, folder):
    state = model.state_dict()
    weight_map = {name: f"pytorch_model-0000{1 + ('layers.1' in name)}-of-00002.bin" for name in state}
    model.config.save_pretrained(folder)
    for shard in set(weight_map.values()):
        torch.save({name: state[name] for name in state if weight_map[name] == shard}, folder / shard)
    put(folder, {"pytorch_model.bin.index.json": json.dumps({"metadata": {}, "weight_map": weight_map})})


def save_under_another_name(model, folder):
    model.save_pretrained(folder)
    (folder / "model.safetensors").rename(folder / "mine.safetensors")
    edit_config(folder, transformers_weights="mine.safetensors")


@pytest.mark.parametrize(
    "write",
    [
        lambda model, folder: model.save_pretrained(folder, max_shard_size="8KB"),
        save_as_torch_shards,
        save_under_another_name,
    ],
    ids=["shards", "torch shards", "transformers_weights"],
)
def test_an_output_has_the_inputs_file_names(write, tmp_path):
    write(llama(), tmp_path / "in")
    run("shrink", tmp_path / "in", "-o", tmp_path / "out")
    assert tree(tmp_path / "out").keys() == tree(tmp_path / "in").keys()
    assert torch.allclose(logits(tmp_path / "out"), logits(tmp_path / "in"), atol=1e-3)
    run("convert", tmp_path / "in", "-o", tmp_path / "safe", "--to", "huggingface")
    assert torch.equal(logits(tmp_path / "safe", use_safetensors=True), logits(tmp_path / "in"))


@pytest.mark.parametrize("ties", [True, False, None])
def test_the_head_is_left_out_only_where_transformers_restores_it(ties, tmp_path):
    model = llama()
    model.lm_head.weight.data.copy_(model.model.embed_tokens.weight)
    model.save_pretrained(tmp_path / "in")
    edit_config(
        tmp_path / "in", "tie_word_embeddings", **({} if ties is None else {"tie_word_embeddings": ties})
    )
    finding = report("inspect", tmp_path / "in")["findings"][0]
    found = report("shrink", tmp_path / "in", "-o", tmp_path / "out", "--dtype", "keep")
    assert ("lm_head.weight" not in load_file(tmp_path / "out/model.safetensors")) == bool(ties)
    assert ("duplicates" in by_code(found["steps"])) == bool(ties) == bool(finding["command"])
    assert torch.equal(logits(tmp_path / "out"), model(TOKENS).logits)


def test_other_formats_are_a_finding_and_go_only_if_they_hold_the_same(model, tmp_path):
    state = load_file(model / "model.safetensors")
    torch.save(state, model / "pytorch_model.bin")
    put(model, {"onnx/model.onnx": "an export"})
    findings = report("inspect", model)["findings"]
    assert [(finding["code"], finding["paths"]) for finding in findings] == [
        ("formats", ["pytorch_model.bin"]),
        ("formats", ["onnx/*"]),
    ]
    for finding in findings:
        assert by_code(report(*shlex.split(finding["command"])[1:], "--dry-run")["steps"]) == {
            "files": finding["bytes"]
        }
    run("shrink", model, "-o", tmp_path / "out")
    assert tree(model).keys() - tree(tmp_path / "out").keys() == {"pytorch_model.bin"}
    run("average", model, model, "-o", tmp_path / "mean")
    assert tree(model).keys() - tree(tmp_path / "mean").keys() == {"pytorch_model.bin", "onnx/model.onnx"}

    torch.save(llama().state_dict(), model / "pytorch_model.bin")
    assert "other values" in report("shrink", model, "-o", tmp_path / "both")["warnings"][0]
    assert (tmp_path / "both/pytorch_model.bin").read_bytes() == (model / "pytorch_model.bin").read_bytes()


def test_a_changed_file_is_a_difference(model, tmp_path):
    put(model, {"chat_template.jinja": "{{ a }}"})
    other = shutil.copytree(model, tmp_path / "other")
    put(other, {"train.log": "..."})
    assert not diff(model, other)["differs"]
    put(other, {"chat_template.jinja": "{{ b }}"})
    assert {"name": "chat_template.jinja", "role": "tokenizer", "status": "changed"} in report(
        "diff", model, other, status=1
    )["files"]
    put(other, {"chat_template.jinja": "{{ a }}", "generation_config.json": '{"eos_token_id": 7}'})
    assert {
        "key": "generation_config.json/eos_token_id",
        "before": 2,
        "after": 7,
        "status": "changed",
    } in report("diff", model, other, status=1)["config"]


def test_verify_reads_every_file(model, tmp_path):
    state = {"state": {0: {"exp_avg": torch.full((4000,), torch.nan)}}, "param_groups": []}
    torch.save(state, model / "optimizer.pt")
    assert report("verify", model, status=1)["faults"][0]["paths"] == ["optimizer.pt/state/0/exp_avg"]
    (model / "optimizer.pt").write_bytes((model / "optimizer.pt").read_bytes()[:9000])
    assert [fault["code"] for fault in report("verify", model, status=1)["faults"]] == ["truncated"]
    assert "optimizer.pt" in report("inspect", model)["warnings"][0]
    assert "truncated" in refusal("shrink", model, "-o", tmp_path / "out", "--keep-optimizer")
    run("shrink", model, "-o", tmp_path / "out")


def test_a_folder_shrinks_in_place(model):
    before = logits(model)
    torch.save({"state": {0: {"exp_avg": torch.ones(9)}}, "param_groups": []}, model / "optimizer.pt")
    put(model, {"train.log": "..."})
    found = report("shrink", model, "--in-place")
    assert "optimizer.pt" not in tree(model) and "train.log" in tree(model)
    assert found["output_bytes"] == sum(tree(model).values())
    assert torch.allclose(logits(model), before, atol=1e-3)


def test_one_file_cannot_stand_for_a_folder_of_several_models(model, tmp_path):
    assert "generation_config.json" in " ".join(
        report("convert", model, "-o", tmp_path / "a.safetensors")["warnings"]
    )
    llama().save_pretrained(model / "draft")
    assert "draft/model.safetensors" in refusal("convert", model, "-o", tmp_path / "b.safetensors")


def test_the_parts_of_a_folder_load_as_before_whatever_their_stored_dtype(model, tmp_path):
    shutil.copytree(model, tmp_path / "parts/text_encoder")
    run("shrink", tmp_path / "parts", "-o", tmp_path / "out", "--dtype", "bf16")
    run("verify", tmp_path / "out")
    assert (
        load_file(tmp_path / "out/text_encoder/model.safetensors")["lm_head.weight"].dtype == torch.bfloat16
    )
    assert logits(tmp_path / "out/text_encoder").dtype == torch.float32


def test_weights_of_another_format_get_the_name_of_what_they_become(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/config.json").write_text("{}")
    torch.save({"fc.weight": torch.ones(2, 2)}, tmp_path / "model.pt")
    run("convert", tmp_path / "model.pt", "-o", tmp_path / "in/weights.h5")
    run("convert", tmp_path / "in", "--to", "huggingface", "-o", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["config.json", "model.safetensors"]
