"""`clean` frees exactly what it said, and keeps all that it must."""

import contextlib
import itertools
import os
import random
import shutil
import signal
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import torch
from disk import du
from faults import BIN, Faulty, restore, snapshot
from made_runs import (
    by_name,
    fairseq_run,
    flip_a_weight,
    names,
    save_by_hand,
    save_fairseq,
    save_trainer,
    usage_of,
    weights,
)
from toolkit import load, refusal, report, run


@dataclass
class Save:
    path: Path
    step: int
    score: float | None
    fault: str | None = None
    copy: Path | None = None


@dataclass
class RandomRun:
    folder: Path
    kind: str
    maximize: bool
    saves: list[Save] = field(default_factory=list)
    # What must stay, and what must stay to the byte.
    kept: set[Path] = field(default_factory=set)
    untouched: set[Path] = field(default_factory=set)
    writers: list[Path] = field(default_factory=list)
    recorded_best: Save | None = None

    def ranked(self, saves):
        scored = [save for save in saves if save.score is not None and save.score == save.score]
        return sorted(
            scored,
            key=lambda save: (-save.score if self.maximize else save.score, save is not self.recorded_best),
        )


def write_saves(run, dice):
    step = 0
    for number in range(1, dice.randint(2, 9)):
        step += dice.choice([7, 10, 10, 20])
        score = dice.choice([1.0, 2.0, 2.0, 3.0, 4.0, None, float("nan")]) if number > 1 else 2.0
        name = {
            "fairseq": f"checkpoint{number}.pt",
            "trainer": f"checkpoint-{step}",
            "hand": f"net_{step}.pth",
        }[run.kind]
        save = Save(run.folder / name, step, score)
        run.saves.append(save)
        if run.kind == "fairseq":
            save_fairseq(save.path, step, score, run.maximize)
        elif run.kind == "trainer":
            run.recorded_best = run.ranked(run.saves)[0]
            save_trainer(save.path, step, score, run.maximize, run.recorded_best.path.name)
        else:
            save_by_hand(save.path, step, val_loss=score)


def add_copies(run):
    """fairseq's best is the latest of equals."""
    run.recorded_best = run.ranked(run.saves[::-1])[0]
    for name, save in [("checkpoint_best.pt", run.recorded_best), ("checkpoint_last.pt", run.saves[-1])]:
        shutil.copy2(save.path, run.folder / name)
        save.copy = run.folder / name
        run.kept.add(save.copy)
    run.untouched.add(run.folder / "checkpoint_last.pt")


def add_mishaps(run, dice, outside):
    # The first two stay whole, so that the names are still a series.
    for number, save in enumerate(run.saves):
        file = save.path / "optimizer.pt" if save.path.is_dir() else save.path
        mishap = dice.choice(["cut", "flip", "link", "hard link", "outside", "note", "writer", *[None] * 8])
        if mishap == "cut" and number > 1:
            os.truncate(file, dice.randrange(file.stat().st_size))
            run.untouched.add(save.path)
            # Its step lives on in a copy.
            save.path, save.fault = (save.copy, None) if save.copy else (save.path, mishap)
        elif mishap == "flip" and run.kind != "trainer":
            flip_a_weight(file, save.step)
            save.fault = mishap
        elif mishap == "link":
            link = dice.choice([run.folder, run.folder.parent]) / f"deployed-{run.folder.name}-{'x' * number}"
            link.symlink_to(dice.choice([file, save.path]))
            run.untouched |= {link, save.path}
        elif mishap in ("hard link", "outside"):
            twin = (
                outside if mishap == "outside" else run.folder
            ) / f"backup-{run.folder.name}-{'x' * number}.pt"
            os.link(file, twin)
            run.untouched.add(twin)
        elif mishap == "note" and save.path.is_dir():
            (save.path / "predictions.json").write_text("[]")
            run.kept.add(save.path)
            run.untouched.add(save.path / "predictions.json")
        elif mishap == "writer":
            run.writers.append(file)
            save.fault = mishap
            run.untouched.add(save.path)


def add_strangers(run, dice):
    strangers = {
        "notes.txt": lambda path: path.write_text("mine"),
        "checkpoint99.pt": lambda path: path.write_bytes(dice.randbytes(300)),
        "checkpoint98.pt": lambda path: path.symlink_to("nowhere"),
        "checkpoint97.pt": lambda path: torch.save({"other.weight": torch.ones(3, 3)}, path),
        "pretrained.pt": lambda path: save_fairseq(path, 500_000, 0.5),
        "for_the_paper.pt": lambda path: save_by_hand(path, 3),
        "checkpoint_avg_5.pt": lambda path: save_fairseq(path, 5, 9.0),
        "checkpoint-3-mine": lambda path: save_trainer(path, 3, 9.0),
    }
    for name in dice.sample(sorted(strangers), dice.randint(0, 4)):
        strangers[name](run.folder / name)
        run.untouched.add(run.folder / name)


def wanted_by_rules(run, last, best, every):
    """The saves that the manual says stay, and the one that must still resume."""
    whole = [save for save in run.saves if save.fault != "cut"]
    sound = [save for save in whole if not save.fault]
    ranked = run.ranked(whole)
    from_first_sound = list(itertools.dropwhile(lambda save: save.fault, ranked))
    wanted = whole[-last:] + sound[-1:] + from_first_sound[:best]
    if every:
        for multiple in range(every, whole[-1].step + 1, every):
            wanted.append(next(save for save in whole if save.step >= multiple))
    return {save.path for save in wanted}, sound[-1:]


def contents(path):
    return os.readlink(path) if path.is_symlink() else snapshot(path) if path.is_dir() else path.read_bytes()


def model_in(path):
    if path.is_dir():
        return {name: data for name, data in snapshot(path).items() if name != "optimizer.pt"}
    return {name: tensor.tolist() for name, tensor in load(path)["model"].items()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("CKPT_TEST_SEEDS", "40"))))
def test_random_runs_lose_only_what_the_plan_said(seed, tmp_path):
    dice = random.Random(seed)
    tree, outside, maximize = tmp_path / "tree", tmp_path / "outside", dice.random() < 0.5
    outside.mkdir()
    runs = [
        RandomRun(tree / name, dice.choice(["fairseq", "trainer", "hand"]), maximize)
        for name in "abc"[: dice.randint(1, 3)]
    ]
    for each in runs:
        write_saves(each, dice)
        if each.kind == "fairseq" and dice.random() < 0.6:
            add_copies(each)
        add_mishaps(each, dice, outside)
        add_strangers(each, dice)
    last, best, every, strip = (
        dice.randint(1, 3),
        dice.randint(1, 2),
        dice.choice([0, 0, 20, 25]),
        dice.random() < 0.5,
    )
    flags = ["--keep-last", last, "--maximize" if maximize else "--minimize"]
    flags += ["--keep-best", best] * (best > 1) + ["--keep-every", every] * bool(every) + ["--strip"] * strip
    if not any(len(each.saves) > 1 or each.kind != "hand" for each in runs):
        assert "no saves" in refusal("clean", tree, *flags, "--yes")
        return

    usage_of(tree)
    everything = {
        path: contents(path)
        for folder in (*tree.iterdir(), outside)
        if not folder.is_symlink()
        for path in folder.iterdir()
    }
    untouched = {path: contents(path) for each in runs for path in each.untouched}
    models = {save.path: model_in(save.path) for each in runs for save in each.saves if not save.fault}
    before = du(tree, outside)
    with contextlib.ExitStack() as open_files:
        for each in runs:
            for path in each.writers:
                open_files.enter_context(path.open("ab"))
        plan = report("clean", tree, *flags)
        assert plan["dry_run"] and all(contents(path) == held for path, held in everything.items())
        done = report("clean", tree, *flags, "--yes", status=(0, 2))

    # Damage that no rule had reason to look for shows only when the file is copied.
    damaged = {str(save.path) for each in runs for save in each.saves if save.fault == "flip"} & set(
        plan["stripped"]
    )
    unfreed = sum(each["freed_bytes"] for each in plan["checkpoints"] if each["path"] in damaged)
    assert len(done["failures"]) == len(damaged)
    assert (done["kept"], done["removed"]) == (plan["kept"], plan["removed"])
    assert set(done["stripped"]) == set(plan["stripped"]) - damaged
    assert before - du(tree, outside) == done["freed_bytes"] == plan["freed_bytes"] - unfreed

    for path, held in everything.items():
        if str(path) in done["removed"]:
            assert not os.path.lexists(path)
        elif str(path) in done["stripped"]:
            assert strip and contents(path) != held and model_in(path) == models.get(path, model_in(path))
        else:
            assert contents(path) == held
    assert all(contents(path) == held for path, held in untouched.items())
    for each in runs:
        wanted, newest_sound = wanted_by_rules(each, last, best, every)
        assert all(path.exists() for path in wanted | each.kept)
        resumes_from_copy = (each.folder / "checkpoint_last.pt").exists()
        assert resumes_from_copy or all(contents(save.path) == everything[save.path] for save in newest_sound)
        # Where nothing stands in the way, all the rest has gone.
        if not any(save.fault for save in each.saves) and len(each.saves) > 1:
            assert {
                save.path for save in each.saves if save.path.exists()
            } <= wanted | each.kept | each.untouched


def test_strip_alone_removes_nothing_and_keeps_the_average_and_the_times(tmp_path):
    first, _ = fairseq_run(tmp_path, [2.0, 1.0])
    checkpoint = load(first)
    checkpoint["extra_state"]["ema"] = weights(5)
    torch.save(checkpoint, first)
    older, _ = (save_trainer(tmp_path / f"hf/checkpoint-{step}", step, 0.5) for step in (1, 2))
    for path in (first, older):
        os.utime(path, (1000, 1000))
    done = report("clean", tmp_path, "--strip", "--yes")
    assert (done["removed"], names(done["stripped"])) == ([], ["checkpoint-1", "checkpoint1.pt"])
    assert "last_optimizer_state" not in load(first) and "ema" in load(first)["extra_state"]
    assert first.stat().st_mtime == older.stat().st_mtime == 1000
    assert by_name(usage_of(tmp_path))["checkpoint-1"]["metric"] == {"name": "eval_f1", "value": 0.5}
    assert report("clean", tmp_path, "--strip")["freed_bytes"] == 0


def test_a_diverged_or_damaged_newest_save_does_not_count_as_one_that_can_resume(tmp_path):
    saves = fairseq_run(tmp_path, [1.0, 2.0, 3.0, 4.0, 5.0])
    save_fairseq(saves[3], 40, 4.0, model={name: value * torch.nan for name, value in weights(0).items()})
    flip_a_weight(saves[4], 50)
    done = report("clean", tmp_path, "--keep-last", 1, "--strip", "--yes")
    assert (names(done["removed"]), names(done["stripped"])) == (["checkpoint2.pt"], ["checkpoint1.pt"])
    assert by_name(done)["checkpoint3.pt"]["reasons"] == ["newest that can resume"]
    assert len(done["warnings"]) == 2


def test_the_trainer_cannot_resume_without_its_schedule(tmp_path):
    saves = [save_trainer(tmp_path / f"checkpoint-{step}", step, -step) for step in (1, 2, 3)]
    (saves[-1] / "scheduler.pt").unlink()
    assert names(report("clean", tmp_path)["removed"]) == ["checkpoint-1"]


def test_what_is_not_recorded_is_refused_with_its_flag(tmp_path):
    for step, score in [(1, 0.1), (2, 0.9), (3, 0.5), (4, 0.4)]:
        save_by_hand(
            tmp_path / f"scored/step_{step}.pt", step, val_loss=score, results={"f1": -abs(step - 3)}
        )
        save_by_hand(tmp_path / f"unscored/step_{step}.pt", step)
        save_by_hand(tmp_path / f"seeds/seed_{step}.pt", 100 * step)
        (tmp_path / "bare").mkdir(exist_ok=True)
        torch.save(weights(step), tmp_path / f"bare/epoch_{5 * step}.pt")
        os.utime(tmp_path / f"bare/epoch_{5 * step}.pt", (0, 1000 - step))

    def kept(folder, *flags):
        return names(report("clean", tmp_path / folder, *flags)["kept"])

    before = snapshot(tmp_path)
    assert "--maximize or --minimize" in refusal("clean", tmp_path / "scored", "--yes")
    assert "--order name" in refusal("clean", tmp_path / "bare", "--yes")
    assert "--order step" in refusal("clean", tmp_path / "seeds", "--yes")
    assert "--metric" in refusal("clean", tmp_path / "unscored", "--keep-best", 2, "--yes")
    assert "no steps" in refusal("clean", tmp_path / "bare", "--order", "name", "--keep-every", 5, "--yes")
    assert "no save in it records" in refusal(
        "clean", tmp_path / "scored", "--metric", "f2", "--minimize", "--yes"
    )
    assert snapshot(tmp_path) == before
    assert kept("scored", "--maximize") == ["step_2.pt", "step_4.pt"]
    assert kept("scored", "--minimize") == ["step_1.pt", "step_4.pt"]
    assert kept("scored", "--metric", "results/f1", "--maximize") == ["step_3.pt", "step_4.pt"]
    assert kept("bare", "--order", "name") == ["epoch_20.pt"]
    assert kept("bare", "--order", "time") == ["epoch_5.pt"]
    whole_tree = report("clean", tmp_path)
    assert {Path(path).parent.name for path in whole_tree["removed"]} == {"unscored"}
    assert sum("left as it is" in warning for warning in whole_tree["warnings"]) == 3


def test_two_runs_in_one_folder_each_keep_their_own_or_are_refused(tmp_path):
    for fold, steps in [(1, 5), (2, 3)]:
        for step in range(1, steps + 1):
            save_by_hand(tmp_path / f"folds/fold{fold}_{step}.pt", step)
            save_by_hand(tmp_path / f"rates/lr0.{fold}_{step}.pt", step)
    assert names(report("clean", tmp_path / "folds")["kept"]) == ["fold1_5.pt", "fold2_3.pt"]
    assert names(report("clean", tmp_path / "rates")["kept"]) == ["lr0.1_5.pt", "lr0.2_3.pt"]

    for path in fairseq_run(tmp_path / "restarted", [4.0, 3.0, 2.0, 1.0]):
        os.utime(path, (1000, 1000))
    shutil.copy(
        fairseq_run(tmp_path / "restarted", [5.0, 4.5])[-1], tmp_path / "restarted/checkpoint_last.pt"
    )
    assert "may hold two runs" in refusal("clean", tmp_path / "restarted", "--yes")

    fairseq_run(tmp_path / "finetuned", [2.0, 1.0])
    save_fairseq(tmp_path / "finetuned/checkpoint0.pt", 500_000, 3.0)
    assert "checkpoint0.pt has a later step" in refusal("clean", tmp_path / "finetuned", "--yes")


def test_a_metric_under_any_likely_key_or_in_the_name_protects_the_best(tmp_path):
    for step, score in enumerate([0.2, 0.9, 0.3, 0.4], 1):
        save_by_hand(tmp_path / f"key/step_{step}.pt", step, best_dev_bleu=0.9, dev_bleu=score)
        save_by_hand(tmp_path / f"nested/step_{step}.pt", step, metrics={"n": 3, "top1": torch.tensor(score)})
        save_by_hand(tmp_path / f"name/step_{step}_acc{score}.pt", step)
    for folder in tmp_path.iterdir():
        assert "--maximize" in refusal("clean", folder, "--yes")
        plan = report("clean", folder, "--maximize")
        assert [each["step"] for each in plan["checkpoints"] if each["action"] == "keep"] == [2, 4]


def test_a_link_beside_the_run_keeps_its_target(tmp_path):
    saves = fairseq_run(tmp_path / "run", [3.0, 2.0, 1.0])
    (tmp_path / "served").symlink_to(saves[0])
    assert names(report("clean", tmp_path / "run", "--yes")["removed"]) == ["checkpoint2.pt"]


@pytest.mark.parametrize("name", ["run/tuned.ckpack", "run/tuned.archive", "run/old/tuned", "tuned.pack"])
def test_a_pack_keeps_its_base_whatever_its_name_and_neighbours(name, tmp_path):
    saves = [save_trainer(tmp_path / f"run/checkpoint-{step}", step, 1 / step) for step in (1, 2, 3)]
    for file in ("model.safetensors", "config.json"):
        shutil.copy(saves[-1] / file, tmp_path / "run")
    (tmp_path / "run/old").mkdir()
    tuned = shutil.copytree(saves[0], tmp_path / "tuned")
    assert report("pack", tuned, "--base", saves[0], "-o", tmp_path / name)["base"]
    shutil.rmtree(tuned)
    assert names(report("clean", tmp_path / "run", "--yes")["removed"]) == ["checkpoint-2"]
    run("unpack", tmp_path / name, "-o", tuned)


def test_the_trainers_restart_from_scratch_is_refused(tmp_path):
    for step, first_loss in ((5, 4.1), (10, 4.1), (15, 4.2)):
        save_trainer(tmp_path / f"checkpoint-{step}", step, 1 / step, log=[{"step": 1, "loss": first_loss}])
    assert "checkpoint-10 and checkpoint-15 begin differently" in refusal("clean", tmp_path, "--yes")
    for flag in ("--last", "--best"):
        assert "two runs" in refusal("average", tmp_path, flag, 2, "-o", tmp_path / "mean")


def test_saves_on_either_side_of_the_best_evaluation_stay(tmp_path):
    scores = {7: 0.5, 14: 0.2, 21: 0.6}
    for step in range(5, 30, 5):
        log = [{"step": at, "eval_f1": score} for at, score in scores.items() if at <= step]
        save_trainer(tmp_path / f"checkpoint-{step}", step, None, log=log)
    assert names(report("clean", tmp_path)["kept"]) == ["checkpoint-10", "checkpoint-15", "checkpoint-25"]


@pytest.mark.parametrize(("kind", "action"), itertools.product(["write", "sync", "rename"], ["kill", "fail"]))
def test_an_interruption_loses_nothing_that_the_plan_keeps(kind, action, tmp_path):
    folder = tmp_path / "tree"
    fairseq_run(folder / "a", [3.0, 1.0, 2.0, 4.0])
    for step, score in enumerate([3.0, 1.0, 2.0, 4.0], 1):
        save_trainer(folder / f"b/checkpoint-{step}", step, score)
    flags = ["--keep-last", "1", "--strip", "--yes"]
    before = snapshot(folder)
    kept = {Path(path): model_in(Path(path)) for path in report("clean", folder, *flags)["kept"]}
    after = snapshot(folder)
    for number in itertools.count(1):
        restore(folder, before)
        if not Faulty([BIN / "ckpt", "clean", folder, *flags], folder, kind, number, action).finish().struck:
            break
        assert all(model_in(path) == model for path, model in kept.items())
        assert {each["status"] for each in usage_of(folder)["checkpoints"]} == {"whole"}
        run("clean", folder, *flags)
        assert {name: data for name, data in snapshot(folder).items() if not name.endswith(".tmp")} == after
    assert number > 1


def test_what_an_interrupted_removal_left_is_removed_next_time(tmp_path):
    save_trainer(tmp_path / "checkpoint-2", 2, 1.0)
    save_trainer(tmp_path / ".checkpoint-1.removed-by-ckpt", 1, 2.0)
    before = du(tmp_path)
    assert report("clean", tmp_path, "--yes")["freed_bytes"] == before - du(tmp_path)
    assert names(tmp_path.iterdir()) == ["checkpoint-2"]


@pytest.mark.parametrize("change", ["newest", "doomed", "writer"])
def test_what_changes_after_the_plan_stays(change, tmp_path):
    folder = tmp_path / "run"
    saves = [save_trainer(folder / f"checkpoint-{step}", step, -step) for step in (1, 2, 3)]
    cleaner = Faulty([BIN / "ckpt", "clean", folder, "--yes"], folder, "rename", 1, "stop")
    os.waitid(os.P_PID, cleaner.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    with contextlib.ExitStack() as open_files:
        if change == "newest":
            os.truncate(saves[2] / "optimizer.pt", 10)
        elif change == "doomed":
            (saves[1] / "notes.txt").write_text("keep this one")
        else:
            open_files.enter_context((saves[1] / "optimizer.pt").open("ab"))
        cleaner.process.send_signal(signal.SIGCONT)
        cleaner.finish()
    assert cleaner.status == 2 and "checkpoint-2: it stays" in cleaner.message
    assert names(folder.iterdir()) == ["checkpoint-2", "checkpoint-3"]
