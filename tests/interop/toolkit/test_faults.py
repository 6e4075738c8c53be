"""Whatever goes wrong during a write, the old output is whole or the new one is, and no input is harmed."""

import itertools
import json
import os
import random
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from faults import Faulty, restore, snapshot, visible
from toolkit import BIN, listing, refusal, run, save

COMMANDS = [
    "shrink in.pt -o old.pt --force",
    "shrink in.pt --in-place",
    "cast in.pt -o new.pt --dtype bf16",
    "strip in.pt -o old.npz --force",
    "convert in.pt -o old.safetensors --force",
    "convert in.pt -o old.safetensors --force --max-shard-size 9KB",
    "convert in.pt -o new.safetensors --max-shard-size 9KB",
    "convert in.pt -o old.h5 --force --compress 1",
    "convert old.h5 -o new.h5",
    "cast model -o old_model --force --dtype fp16",
    "cast model -o new_model --dtype fp16",
    "cast model -o empty_model --dtype fp16",
    "cast model -o old_model --force --dtype fp16 --max-shard-size 4KB",
    "shrink model --in-place",
    "average in.pt old.pt -o new.pt",
    "edit in.pt -o new.pt --old-dict old.txt --new-dict new.txt",
    "recover cut.pt -o old.pt --force",
]


def checkpoint(rows=6, width=400):
    return {"model": {"embed_tokens.weight": torch.randn(rows, width), "fc.weight": torch.randn(2, 2)}}


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    folder = tmp_path_factory.mktemp("before")
    torch.manual_seed(0)
    whole = save(checkpoint(), folder / "in.pt")
    (folder / "cut.pt").write_bytes(whole.read_bytes()[:-100])
    old = save(checkpoint(), folder / "old.pt")
    for name, *flags in (["old.npz"], ["old.safetensors"], ["old.h5", "--compress", "1"]):
        run("convert", old, "-o", folder / name, *flags)
    run("convert", old, "-o", folder / "old.safetensors", "--force", "--max-shard-size", "9KB")
    (folder / "empty_model").mkdir()
    (folder / "empty_model" / ".ckpt.00000000.tmp").write_text("what a killed run has left")
    for name, source in (("model", whole), ("old_model", old)):
        (folder / name).mkdir()
        run("convert", source, "-o", folder / name / "model.safetensors")
        (folder / name / "config.json").write_text(json.dumps({"model_type": name}))
        (folder / name / f"{name}.txt").write_text(name)
    (folder / "old_model" / "logs").mkdir()
    (folder / "old_model" / "logs" / "loss.txt").write_text("the user's own")
    (folder / "old.txt").write_text("a 1\nb 1\n")
    (folder / "new.txt").write_text("b 1\nc 1\n")
    return snapshot(folder)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def as_read(files):
    """What a loader finds: a whole file, or else the shards of an index, and no folder without either."""
    found = {name: data for name, data in visible(files).items() if "-of-" not in name}
    for name in [name for name in found if name.endswith(".index.json")]:
        shards = json.loads(found.pop(name))["weight_map"]
        if (whole := name.removesuffix(".index.json")) not in found:
            found[whole] = {key: files[str(Path(name).with_name(shard))] for key, shard in shards.items()}
    return {
        name: data
        for name, data in found.items()
        if "/" not in name or f"{name.split('/')[0]}/model.safetensors" in found
    }


def each_fault(command, folder, before, action, kinds, basic=False):
    """Yields each struck process with the files that it left, and those that an undisturbed run leaves."""
    arguments = [BIN / "ckpt", *command.split()]
    restore(folder, before)
    run(*command.split(), cwd=folder)
    after = now = snapshot(folder)
    assert as_read(after) != as_read(before)
    for kind in kinds:
        for number in itertools.count(1):
            if now != before:
                restore(folder, before)
            faulty = Faulty(arguments, folder, kind, number, action, basic).finish()
            now = snapshot(folder)
            if not faulty.struck:
                assert number > 1 and faulty.status == 0 and now == after, faulty.name
                break
            yield faulty, now, after


def check_failure(faulty, now, before, after):
    if faulty.status == 0:  # the operation had a way around it, or was only a folder's sync
        assert now == after, faulty.name
        return
    assert faulty.status == 2 and len(faulty.message.splitlines()) == 1, (faulty.name, faulty.message)
    named = faulty.message.removeprefix("ckpt: ").split(": ")[0]
    assert any(name.startswith(os.path.basename(named)) or name == named for name in after), faulty.message
    if "the new weights are whole" in faulty.message:
        assert as_read(now) == as_read(after), faulty.name
    else:
        assert "Input/output error" in faulty.message or "No space left" in faulty.message
        assert now == before, faulty.name


@pytest.mark.parametrize("command", COMMANDS)
def test_any_one_operation_may_fail(command, folder, before, record_property):
    faults = 0
    for faulty, now, after in each_fault(
        command, folder, before, "fail", ["read", "write", "sync", "rename"]
    ):
        check_failure(faulty, now, before, after)
        faults += 1
    record_property("faults", faults)


@pytest.mark.parametrize(
    "command", [command for command in COMMANDS if "model" in command or "9KB" in command] + COMMANDS[:3]
)
def test_the_same_without_anonymous_files_or_rename_flags(command, folder, before, record_property):
    faults = 0
    for faulty, now, after in each_fault(
        command, folder, before, "fail", ["write", "sync", "rename"], basic=True
    ):
        check_failure(faulty, now, before, after)
        faults += 1
    record_property("faults", faults)


@pytest.mark.parametrize("command", COMMANDS)
def test_it_may_be_killed_before_any_operation(command, folder, before, record_property):
    faults = 0
    for faulty, now, after in each_fault(command, folder, before, "kill", ["write", "sync", "rename"]):
        assert faulty.status == -signal.SIGKILL
        assert as_read(now) in (as_read(before), as_read(after)), faulty.name
        faults += 1
    record_property("faults", faults)


def test_200_kills_at_random_moments_lose_nothing(folder):
    source = save(checkpoint(width=100_000), folder / "in.pt")
    run("convert", save(checkpoint(), folder / "old.pt"), "-o", folder / "old.h5")
    run("convert", folder / "old.pt", "-o", folder / "old.safetensors", "--max-shard-size", "9KB")
    before = snapshot(folder)
    chance = random.Random(0)
    for command in (COMMANDS[0], COMMANDS[1], COMMANDS[5], "convert in.pt -o old.h5 --force"):
        restore(folder, before)
        start = time.monotonic()
        run(*command.split(), cwd=folder)
        span, outcomes, kills = time.monotonic() - start, [as_read(before), as_read(snapshot(folder))], 0
        while kills < 50:
            restore(folder, before)
            process = subprocess.Popen(
                [BIN / "ckpt", *command.split()], cwd=folder, stdout=subprocess.DEVNULL
            )
            time.sleep(chance.uniform(0, span))
            process.kill()
            was_running = process.wait() == -signal.SIGKILL
            kills += was_running
            span *= 1.05 if was_running else 0.8  # keeps the kills spread over the whole of a run
            assert as_read(snapshot(folder)) in outcomes
    assert source.read_bytes() == before["in.pt"]


@pytest.mark.parametrize(
    "output", ["a.pt", "a.safetensors", "a.npz", "a.h5", "a.h5 --compress 1", "a --max-shard-size 1MB"]
)
def test_a_disk_that_is_really_full(output, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make a mount namespace")
    save(checkpoint(width=50_000), tmp_path / "in.pt")
    script = """mkdir disk && mount -t tmpfs -o size=256k tmpfs disk && cd disk
        echo old | tee a.pt a.safetensors a.npz a.h5 >/dev/null
        "$@"; echo $?; ls -A | wc -l; cat *"""
    command = [BIN / "ckpt", "convert", "../in.pt", "--force", "-o", *output.split()]
    result = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout.split() == ["2", "4", "old", "old", "old", "old"], result.stderr
    assert result.stderr.startswith(f"ckpt: {output.split()[0]}: ")
    assert "its disk has" in result.stderr or "No space left" in result.stderr


def truncate(path, other):
    os.truncate(path, path.stat().st_size // 2)


def overwrite(path, other):
    path.write_bytes(other)


def replace(path, other):
    path.with_name("next").write_bytes(other)
    path.with_name("next").replace(path)


@pytest.mark.parametrize("change", [truncate, overwrite, replace])
@pytest.mark.parametrize("destination", ["-o new.pt", "--in-place"])
def test_the_input_may_change_before_any_read(change, destination, folder, before):
    arguments, possible = ["shrink", "in.pt", *destination.split()], []
    for version in ("in.pt", "old.pt"):
        restore(folder, {"in.pt": before[version]})
        run(*arguments, cwd=folder)
        possible.append(snapshot(folder))
    for number in itertools.count(1):
        restore(folder, {"in.pt": before["in.pt"]})
        os.utime(folder / "in.pt", (0, 0))
        faulty = Faulty([BIN / "ckpt", *arguments], folder, "read", number, "stop")
        state = os.waitid(os.P_PID, faulty.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if state.si_code != os.CLD_STOPPED:
            assert faulty.finish().status == 0 and number > 5
            break
        change(folder / "in.pt", before["old.pt"])
        changed = snapshot(folder)
        faulty.process.send_signal(signal.SIGCONT)
        if faulty.finish().status != 0:
            assert faulty.status == 2 and "in.pt: " in faulty.message and "changed" in faulty.message
            assert snapshot(folder) == changed
        elif destination == "--in-place":
            assert snapshot(folder) == possible[1], "the newer file was replaced by a rewrite of the older"
        else:
            assert snapshot(folder) in [changed | {"new.pt": files["new.pt"]} for files in possible]


def flip(path, values):
    data = bytearray(path.read_bytes())
    data[data.index(values)] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("command", [command for command in COMMANDS if " in.pt" in command])
def test_no_command_gives_a_flipped_bit_a_fresh_checksum(command, folder, before):
    restore(folder, before)
    flip(folder / "in.pt", torch.load(folder / "in.pt")["model"]["embed_tokens.weight"][4].numpy().tobytes())
    damaged = snapshot(folder)
    assert "in.pt: entry in/data/0 fails its checksum" in refusal(*command.split(), cwd=folder)
    assert snapshot(folder) == damaged


def test_nor_one_in_another_kind_of_archive_or_in_a_part_that_is_left_out(tmp_path):
    values = np.random.default_rng(0).random(4000)
    np.savez(tmp_path / "a.npz", w=values)
    save({"w": torch.from_numpy(values)[:10]}, tmp_path / "a.pt")
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file.create_dataset("w", data=values, chunks=(1000,))
    with zipfile.ZipFile(tmp_path / "a.keras", "w") as archive:
        archive.write(tmp_path / "w.h5", "model.weights.h5")
    for name in ("a.npz", "a.pt", "a.keras"):
        flip(tmp_path / name, values[2000:2002].tobytes())
        assert "fails its checksum" in refusal("strip", tmp_path / name, "-o", tmp_path / "out.pt")
    run("convert", tmp_path / "a.npz", "-o", tmp_path / "out.pt", "--ignore-checksums")
    assert listing(tmp_path / "out.pt") == listing(tmp_path / "a.npz")
