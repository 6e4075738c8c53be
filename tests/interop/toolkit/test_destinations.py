"""Outputs where people really put them: caches, group folders, mount points, and beside older outputs."""

import json
import os
import resource
import signal
import subprocess

import pytest
import safetensors.torch
import torch
from faults import Faulty, snapshot
from toolkit import BIN, listing, refusal, run, save


def layers(count, value=0.0):
    return {f"layers.{n}.weight": torch.full((8, 8), value + n) for n in range(count)}


def model_folder(folder, value=0.0):
    folder.mkdir(parents=True)
    safetensors.torch.save_file(layers(4, value), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "toy", "value": value}))
    return folder


def names_in(folder):
    return sorted(os.listdir(folder))


def in_own_mounts(script, cwd):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make a mount namespace")
    command = ["unshare", "-rm", "sh", "-c", script, BIN / "ckpt"]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def test_the_folder_that_the_user_stands_in_is_filled_or_refused_and_never_swapped(tmp_path):
    first, second, out = model_folder(tmp_path / "a"), model_folder(tmp_path / "b", 9), tmp_path / "out"
    out.mkdir()
    inode = out.stat().st_ino
    run("convert", first, "-o", ".", cwd=out)
    run("cast", first, "-o", ".", "--dtype", "fp16", "--force", cwd=out)  # only the weights change
    before = snapshot(out)
    assert "you are standing in it" in refusal("convert", second, "-o", ".", "--force", cwd=out)
    assert snapshot(out) == before and out.stat().st_ino == inode
    assert safetensors.torch.load_file(out / "model.safetensors")["layers.1.weight"].dtype == torch.float16


def test_a_mount_point_is_filled_and_its_room_is_checked_for_all_shards_at_once(tmp_path):
    model_folder(tmp_path / "a")
    save({f"{n}.weight": torch.zeros(25_000) + n for n in range(5)}, tmp_path / "large.pt")
    result = in_own_mounts(
        """mkdir disk && mount -t tmpfs -o size=256k tmpfs disk && mkdir disk/lost+found
        "$0" convert large.pt -o disk --max-shard-size 100KB
        "$0" convert a -o disk >/dev/null; ls -A disk""",
        tmp_path,
    )
    assert "its disk has 256.0 KiB free" in result.stderr
    assert result.stdout.split() == ["config.json", "lost+found", "model.safetensors"]


def test_all_else_in_a_folder_outlives_its_swap(tmp_path):
    new, out = model_folder(tmp_path / "new", 9), model_folder(tmp_path / "out")
    model_folder(out / "checkpoint-5")
    (out / ".hidden").write_text("mine")
    (out / "empty").mkdir(mode=0o700)
    for name, target in (("latest", "checkpoint-5"), ("dangling", "nowhere")):
        (out / name).symlink_to(target)
    kept = {name: data for name, data in snapshot(out).items() if "/" in name or name == ".hidden"}
    run("convert", new, "-o", out, "--force")
    assert listing(out / "model.safetensors") == listing(new)
    assert kept.items() <= snapshot(out).items() and (out / "empty").stat().st_mode & 0o777 == 0o700
    assert [os.readlink(out / name) for name in ("latest", "dangling")] == ["checkpoint-5", "nowhere"]
    assert names_in(tmp_path) == ["new", "out"]


def stopped_before(kind, number, arguments, folder):
    faulty = Faulty([BIN / "ckpt", *arguments.split()], folder, kind, number, "stop")
    state = os.waitid(os.P_PID, faulty.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    return faulty, state.si_code == os.CLD_STOPPED


def test_a_file_that_arrives_at_any_moment_of_a_swap_is_kept(tmp_path):
    for number in range(1, 99):
        work = tmp_path / str(number)
        model_folder(work / "new", 9), model_folder(work / "out")
        faulty, is_stopped = stopped_before("rename", number, "convert new -o out --force", work)
        (work / "out" / "late.txt").write_text("mine")
        faulty.process.send_signal(signal.SIGCONT)
        assert faulty.finish().status == 0
        assert names_in(work / "out") == ["config.json", "late.txt", "model.safetensors"]
        if not is_stopped:
            break
    assert 3 < number < 98


@pytest.mark.parametrize("output", ["m.safetensors", "m"])
def test_of_two_writers_one_wins_whole(output, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    save(layers(4), work / "slow.pt"), save(layers(4, 9), work / "quick.pt")
    flags = f"-o {output} --max-shard-size 300 --force"
    slow, is_stopped = stopped_before("write", 3, f"convert slow.pt {flags}", work)
    run("convert", "quick.pt", *flags.split(), cwd=work)
    slow.process.send_signal(signal.SIGCONT)
    assert is_stopped and slow.finish().status == 2 and "another program" in slow.message
    assert listing(next(work.rglob("*.index.json"))) == listing(work / "quick.pt")


def test_no_older_form_of_the_weights_stays_beside_the_new_one(tmp_path):
    source, out = save(layers(4), tmp_path / "a.pt"), tmp_path / "out"
    out.mkdir()
    (out / "m-v2.safetensors").write_text("another model")
    convert = ["convert", source, "-o", out / "m.safetensors"]
    run(*convert)
    (out / "m.safetensors").chmod(0o600)
    assert "already exists" in refusal(*convert, "--max-shard-size", "300")
    for size, count in ((300, 4), (600, 2)):
        run(*convert, "--max-shard-size", size, "--force")
        shards = [f"m-{n + 1:05}-of-{count:05}.safetensors" for n in range(count)]
        assert names_in(out) == [*shards, "m-v2.safetensors", "m.safetensors.index.json"]
        assert (out / shards[0]).stat().st_mode & 0o777 == 0o600
    assert "is the input" in refusal("convert", out / "m.safetensors.index.json", *convert[2:], "--force")
    run(*convert, "--force")
    assert names_in(out) == ["m-v2.safetensors", "m.safetensors"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_what_is_replaced_keeps_its_owner_group_and_mode(tmp_path):
    new, out = model_folder(tmp_path / "new", 9), model_folder(tmp_path / "out")
    modes = {save(layers(1), tmp_path / "a.pt"): 0o640, out: 0o2750, out / "model.safetensors": 0o660}
    for path, mode in modes.items():
        os.chown(path, 1000, 1001), path.chmod(mode)
    run("shrink", tmp_path / "a.pt", "--in-place")
    run("convert", new, "-o", out, "--force")
    for path, mode in modes.items():
        assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o7777) == (1000, 1001, mode)


def test_a_store_is_never_written_to_nor_suggested(tmp_path):
    store = tmp_path / "hub" / "models--owner--name"
    revision = model_folder(store / "snapshots" / "abc")
    (store / "blobs").mkdir()
    weights = (revision / "model.safetensors").rename(store / "blobs" / "0123")
    (revision / "model.safetensors").symlink_to("../../blobs/0123")
    (tmp_path / "link.safetensors").symlink_to(weights)
    before = snapshot(store)
    for path in (revision, revision / "model.safetensors", weights, tmp_path / "link.safetensors"):
        assert "-o" in refusal("shrink", path, "--in-place")
    assert "cache" in refusal("shrink", revision, "-o", revision / "small")
    assert snapshot(store) == before
    home = {"env": os.environ | {"HOME": str(tmp_path)}}
    for path, cwd in (
        (revision, tmp_path),
        (weights, tmp_path),
        (".", revision),
        ("model.safetensors", revision),
    ):
        found = json.loads(run("shrink", path, "--dry-run", "--json", cwd=cwd, **home).stdout)
        assert (cwd / found["output"]).parent == tmp_path


def test_in_place_follows_a_link_only_within_its_folder(tmp_path):
    (tmp_path / "run").mkdir()
    real = save(layers(1), tmp_path / "run" / "checkpoint3.pt")
    (tmp_path / "run" / "last.pt").symlink_to("checkpoint3.pt")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "base.pt").symlink_to(real)
    assert "others may be using" in refusal(
        "cast", tmp_path / "mine" / "base.pt", "--in-place", "--dtype", "fp16"
    )
    run("cast", tmp_path / "run" / "last.pt", "--in-place", "--dtype", "fp16")
    assert (tmp_path / "run" / "last.pt").is_symlink() and torch.load(real)[
        "layers.0.weight"
    ].dtype == torch.half


def test_a_link_to_standard_output_is_no_file_to_replace(tmp_path):
    (tmp_path / "stdout").symlink_to("/proc/self/fd/1")
    command = [
        BIN / "ckpt",
        "convert",
        save(layers(1), tmp_path / "a.pt"),
        "-o",
        tmp_path / "stdout",
        "--force",
    ]
    with open(tmp_path / "captured", "w") as captured:
        assert subprocess.run(command, stdout=captured, stderr=subprocess.DEVNULL).returncode == 2
    assert (tmp_path / "stdout").is_symlink()


def test_more_shards_than_open_files_go_into_a_folder_with_a_dotted_name(tmp_path):
    source, out = save(layers(150), tmp_path / "a.pt"), tmp_path / "Qwen2.5-7B"
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))}
    run("convert", source, "-o", out, "--max-shard-size", "300", **limit)
    assert len(names_in(out)) == 151
    run("diff", source, out, **limit)
