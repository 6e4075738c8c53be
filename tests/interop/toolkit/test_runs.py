"""`du`, `diff RUN` and `average --best`, on the Trainer's and Lightning's runs and on awkward trees."""

import json
import os
import shutil
from html.parser import HTMLParser

import pytest
import torch
from disk import du
from made_runs import by_name, fairseq_run, names, save_by_hand, save_fairseq, usage_of, weights
from safetensors.torch import save_file
from toolkit import load, refusal, report, run

SCORES = [0.2, 0.7, 0.4, 0.7, 0.5, 0.1, 0.1]


def cleaned(folder, *flags):
    before = du(folder)
    done = report("clean", folder, *flags, "--yes")
    assert before - du(folder) == done["freed_bytes"] > 0
    return done


def test_a_run_of_the_trainer(tmp_path):
    import transformers

    class Trainer(transformers.Trainer):
        def evaluate(self, *_, **__):
            metrics = {
                "eval_loss": 1 / self.state.global_step,
                "eval_f1": SCORES[self.state.global_step // 2 - 1],
            }
            self.log(dict(metrics))
            return metrics

    def train(folder, resume=None):
        torch.manual_seed(0)
        config = transformers.GPT2Config(
            vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
        )
        arguments = transformers.TrainingArguments(
            folder,
            max_steps=12,
            save_steps=2,
            eval_steps=2,
            eval_strategy="steps",
            metric_for_best_model="f1",
            per_device_train_batch_size=2,
            learning_rate=1e-2,
            use_cpu=True,
            disable_tqdm=True,
        )
        samples = [dict.fromkeys(["input_ids", "labels"], torch.arange(8) + shift) for shift in range(16)]
        trainer = Trainer(
            transformers.GPT2LMHeadModel(config), arguments, train_dataset=samples, eval_dataset=samples
        )
        trainer.train(resume_from_checkpoint=resume)
        return trainer

    folder = tmp_path / "run"
    unbroken = train(folder)
    shutil.rmtree(folder / "checkpoint-12")
    unbroken.save_model()
    found = usage_of(folder)
    (only,) = found["runs"]
    assert (only["best"], only["last"]) == (
        unbroken.state.best_model_checkpoint,
        str(folder / "checkpoint-10"),
    )
    assert (only["metric"], only["maximize"]) == ("eval_f1", True)
    saves = [each for each in found["checkpoints"] if each["save"]]
    assert [(each["step"], each["metric"]["value"]) for each in saves] == list(
        zip(range(2, 12, 2), SCORES, strict=False)
    )
    assert by_name(found)["run"]["bytes"] == sum(
        path.stat().st_size for path in folder.iterdir() if path.is_file()
    )
    assert usage_of(folder, flags=["--metric", "loss"])["runs"][0]["best"] == only["last"]

    assert cleaned(folder, "--strip")["freed_bytes"] == only["reclaimable_by"]["stripping"]
    assert names(cleaned(folder)["kept"]) == ["checkpoint-10", "checkpoint-4", "run"]
    transformers.GPT2LMHeadModel.from_pretrained(only["best"])
    resumed = train(folder, resume=True).model.state_dict()
    assert all(torch.equal(resumed[name], value) for name, value in unbroken.model.state_dict().items())


@pytest.mark.parametrize("save_last", [True, "link"])
def test_a_run_of_lightning(save_last, tmp_path):
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Linear(32, 32)

        def training_step(self, batch):
            self.log("val_acc", SCORES[self.current_epoch])
            return self.net(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=0.1)

    def train(folder, epochs, **options):
        torch.manual_seed(0)
        saver = ModelCheckpoint(
            folder, "{val_acc:.1f}-{epoch}", "val_acc", mode="max", save_top_k=4, save_last=save_last
        )
        trainer = lightning.Trainer(
            max_epochs=epochs,
            callbacks=[saver],
            accelerator="cpu",
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(Module(), torch.utils.data.DataLoader(torch.randn(8, 32), batch_size=4), **options)
        return trainer

    folder = tmp_path / "run"
    first = train(folder, 5)
    first.save_checkpoint(folder / "epoch=0-by-hand.ckpt")
    found = usage_of(folder)
    (only,) = found["runs"]
    assert only["best"] == first.checkpoint_callback.best_model_path and only["maximize"]
    scores = {
        each["path"]: each["metric"]["value"]
        for each in found["checkpoints"]
        if each["metric"] and each["save"]
    }
    assert (
        scores.items()
        >= {path: score.item() for path, score in first.checkpoint_callback.best_k_models.items()}.items()
    )

    assert len(cleaned(folder, "--strip")["stripped"]) == 3
    assert names(cleaned(folder)["removed"]) == ["val_acc=0.4-epoch=2.ckpt", "val_acc=0.7-epoch=3.ckpt"]
    Module.load_from_checkpoint(only["best"])
    resumed = train(folder, 7, ckpt_path=folder / "last.ckpt").lightning_module.net.weight
    assert torch.equal(resumed, train(tmp_path / "unbroken", 7).lightning_module.net.weight)


def test_every_byte_of_an_awkward_tree_is_counted_once(tmp_path):
    first, second, third = fairseq_run(tmp_path / "run", [3.0, 1.0, 2.0])
    shutil.copy2(third, tmp_path / "run/checkpoint_last.pt")
    os.link(second, tmp_path / "run/checkpoint_best.pt")
    os.link(first, tmp_path / "first.backup")
    (tmp_path / "run/checkpoint4.pt").write_bytes(third.read_bytes()[:2000])
    (tmp_path / "run/checkpoint5.pt").write_text("<html>")
    (tmp_path / "run/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "run/pipe.pt")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/train.bin").write_bytes(bytes(range(256)))
    torch.save(torch.ones(9), tmp_path / "data/features.pt")
    os.link(tmp_path / "data/train.bin", tmp_path / "data/again.bin")
    run("convert", first, "-o", tmp_path / "data/export.safetensors", "--max-shard-size", "2KB")
    for step in (1, 2):
        save_by_hand(tmp_path / f"loop/step_{step}/state.pt", step)

    found = usage_of(tmp_path)
    checkpoints = by_name(found)
    assert {name: each["status"] for name, each in checkpoints.items() if each["status"] != "whole"} == {
        "checkpoint4.pt": "truncated",
        "checkpoint5.pt": "unreadable",
        "pipe.pt": "unreadable",
    }
    assert [name for name in checkpoints if "export" in name or "features" in name or "bin" in name] == [
        "export.safetensors.index.json"
    ]
    assert (checkpoints["step_2"]["step"], checkpoints["step_2"]["last"]) == (2, True)
    assert {name for name, each in checkpoints.items() if each["best"]} == {
        "checkpoint2.pt",
        "checkpoint_best.pt",
    }
    assert (checkpoints["checkpoint_best.pt"]["bytes"], checkpoints["checkpoint_best.pt"]["copy_of"]) == (
        0,
        str(second),
    )
    assert checkpoints["checkpoint_last.pt"]["copy_of"] == str(third)
    assert found["reclaimable_by"]["linking"] == third.stat().st_size
    sections = {each["role"]: each["bytes"] for each in report("inspect", third)["sections"]}
    assert checkpoints["checkpoint3.pt"]["by_role"].items() >= sections.items()
    assert report("du", tmp_path / "run", tmp_path, third, f"{tmp_path}/")["bytes"] == found["bytes"]
    usage_of(tmp_path / "run", tmp_path / "data")
    assert "No such file" in refusal("du", tmp_path / "absent")


def test_a_hugging_face_cache(tmp_path):
    repository = tmp_path / "hub/models--org--name"
    (repository / "blobs").mkdir(parents=True)
    (repository / "blobs/config").write_text('{"model_type": "bert"}')
    (repository / "blobs/part.incomplete").write_bytes(b"12345")
    for step, revision in enumerate(["aaa", "bbb"]):
        save_file(weights(step), repository / "blobs" / revision)
        (repository / "snapshots" / revision).mkdir(parents=True)
        for name, blob in [("model.safetensors", revision), ("config.json", "config")]:
            (repository / "snapshots" / revision / name).symlink_to(f"../../blobs/{blob}")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("bbb")

    found = usage_of(tmp_path)
    (only,) = found["runs"]
    old, current = (by_name(found)[revision] for revision in ("aaa", "bbb"))
    assert (only["path"], only["cache"], only["last"]) == (str(repository), True, current["path"])
    assert (old["refs"], current["refs"], current["layout"]) == ([], ["main"], "huggingface")
    assert current["bytes"] - old["bytes"] == (repository / "blobs/config").stat().st_size
    assert current["by_role"]["weights"] == 4 * (32 * 16 + 8 * 32)
    assert found["reclaimable_bytes"] == old["bytes"] > current["by_role"]["weights"]
    assert "hf cache" in refusal("clean", tmp_path, "--yes")


def test_a_run_over_time_points_to_its_first_jump_and_its_first_nan(tmp_path):
    models = [weights(step) for step in range(10, 80, 10)]
    for step, model in enumerate(models, 1):
        save_fairseq(tmp_path / f"calm/checkpoint{step}.pt", 10 * step, 1 / step, model=model)
        model["out.weight"] += step >= 4
        model["fc.weight"][0, 0] = torch.nan if step >= 6 else model["fc.weight"][0, 0]
        save_fairseq(tmp_path / f"wild/checkpoint{step}.pt", 10 * step, 1 / step, model=model)
    shutil.copy(tmp_path / "calm/checkpoint7.pt", tmp_path / "calm/checkpoint_last.pt")
    calm = report("diff", tmp_path / "calm")
    assert (len(calm["checkpoints"]), calm["first_jump"], calm["first_non_finite"]) == (7, None, None)

    found = report("diff", tmp_path / "wild", status=1)
    assert (found["first_jump"]["step"], found["first_non_finite"]["step"]) == (40, 60)
    assert (
        found["first_jump"]["message"].startswith("out moved")
        and "fc.weight" in found["first_non_finite"]["message"]
    )
    for before, after, point in zip(models[:4], models[1:], found["checkpoints"][1:], strict=False):
        moved = [
            float((after[key] - before[key]).norm() / before[key].norm())
            for key in (f"{name}.weight" for name in found["modules"])
        ]
        assert point["movement"] == pytest.approx(moved, rel=1e-4)
    assert "The first jump is in checkpoint4.pt" in run("diff", tmp_path / "wild", status=1).stdout
    assert report("diff", tmp_path / "wild", "--quick")["modules"] == []
    assert "2 runs" in refusal("diff", tmp_path)
    assert "second checkpoint" in refusal("diff", tmp_path / "calm/checkpoint1.pt")


def test_the_best_saves_are_averaged_once_each_and_by_their_weights(tmp_path):
    saves = fairseq_run(tmp_path / "run", [3.0, 1.0, float("nan"), 2.0, 4.0])
    shutil.copy(saves[1], tmp_path / "run/checkpoint_best.pt")

    def mean(*arguments):
        run("average", *arguments, "-o", tmp_path / "mean.pt", "--force")
        return load(tmp_path / "mean.pt")["model"]["fc.weight"]

    first, second, _, fourth, fifth = (load(path)["model"]["fc.weight"].double() for path in saves)
    assert torch.equal(mean(tmp_path / "run", "--best", 2), ((second + fourth) / 2).float())
    assert torch.equal(mean(tmp_path / "run", "--best", 2, "--maximize"), ((first + fifth) / 2).float())
    assert torch.equal(
        mean(tmp_path / "run", "--best", 2, "--weights", "3,1"), ((3 * second + fourth) / 4).float()
    )
    assert torch.equal(mean("--weights", "0.7,0.2", *saves[:2]), ((0.7 * first + 0.2 * second) / 0.9).float())
    for flags, words in [
        (["--weights", "1,2,3"], "3 numbers for 2"),
        (["--weights", "1,-1"], "above 0"),
        (["--weights", "1,nan"], "above 0"),
    ]:
        assert words in refusal("average", *saves[:2], *flags, "--dry-run")
    assert "4 saves with a value of loss" in refusal("average", tmp_path / "run", "--best", 5, "--dry-run")


class Elements(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_pages_stand_alone_and_names_from_files_stay_text(tmp_path):
    name, token = """<img src=x onerror='alert("1")'>&amp;""", "hf_" + "aB3dE6gH9j" * 3 + "kL2m"
    folder = tmp_path / name
    for step in (1, 2, 3):
        model = {f"{name}.weight": torch.full((4, 4), float(step)), "fc.weight": torch.ones(4, 4)}
        path = save_fairseq(folder / f"checkpoint{step}.pt", step, 1 / step, model=model)
        checkpoint = load(path)
        checkpoint["cfg"]["common"] = {
            "note": name * step,
            "api_key": f"8f3kd02nf84hs7d{step}",
            "url": f"{token} {step}",
        }
        torch.save(checkpoint, path)
    page = tmp_path / "page.html"
    for command in (
        ["inspect", path, "--stats"],
        ["diff", folder / "checkpoint1.pt", path],
        ["diff", folder],
        ["du", tmp_path],
    ):
        printed = run(*command, "--html", page, "--force", "--json", status=(0, 1)).stdout
        assert json.loads(printed)
        elements = Elements(page)
        assert "rect" in elements.tags and not elements.tags & {"script", "img", "link", "a", "iframe"}
        assert not elements.attributes & {"src", "href", "onerror"}
        assert name in elements.text and token not in elements.text and "8f3kd02nf84hs7d" not in elements.text
    assert "already exists" in refusal("du", tmp_path, "--html", page)
    assert "end it with .html" in refusal("inspect", path, "--html", path, "--force")
