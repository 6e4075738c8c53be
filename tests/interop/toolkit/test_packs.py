"""pack and unpack, judged by the files themselves and by a decoder that follows the specification."""

import hashlib
import os
import shutil
import struct
import zlib

import pytest
import torch
import xxhash
import zstandard
from pack_decoder import Pack
from safetensors.torch import load_file, save_file
from toolkit import CORPUS, ROOT, diff, fixture, listing, load, needs_corpus, refusal, report, run, save

FIXTURES = ROOT / "tests/fixtures"
VERSION_1 = FIXTURES / "formats/pack_1"


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def packed(path, out, *flags):
    found = report("pack", path, "-o", out, *flags)
    assert found["output_bytes"] == out.stat().st_size == sum(part["output_bytes"] for part in found["parts"])
    assert found["input_bytes"] == sum(part["input_bytes"] for part in found["parts"])
    return {part["code"]: part for part in found["parts"]} | found


def weights(count=4, size=3000):
    return {f"layers.{index}.weight": 0.02 * torch.randn(size // 50, 50) for index in range(count)}


def trained(state):
    return {name: value + 1e-5 * torch.randn_like(value) for name, value in state.items()}


@pytest.fixture
def finetune(tmp_path):
    """A base, its finetune in another format and under a prefix, and the pack of the two."""
    base = weights()
    save_file(base, tmp_path / "base.safetensors")
    tuned = {f"bert.{name}": value for name, value in trained(base).items()} | {
        "head.weight": torch.randn(9, 50)
    }
    found = packed(
        save(tuned, tmp_path / "tuned.pt"), tmp_path / "t.ckpack", "--base", tmp_path / "base.safetensors"
    )
    assert (found["parts"][1]["code"], found["parts"][1]["tensors"], found["alone"]["tensors"]) == (
        "base",
        4,
        1,
    )
    digest = xxhash.xxh3_128_hexdigest((tmp_path / "base.safetensors").read_bytes())
    assert [file["xxh128"] for file in found["base"]["files"]] == [digest]
    return tmp_path / "base.safetensors", tmp_path / "tuned.pt", tmp_path / "t.ckpack"


@pytest.mark.parametrize(
    "folder", [FIXTURES, pytest.param(CORPUS, marks=needs_corpus)], ids=["fixtures", "corpus"]
)
def test_every_file_returns_byte_for_byte(folder, tmp_path):
    packed(folder, tmp_path / "all.ckpack")
    run("unpack", tmp_path / "all.ckpack", "-o", tmp_path / "all")
    assert files_in(tmp_path / "all") == files_in(folder)


@needs_corpus
def test_each_file_of_the_corpus_reads_in_place_as_it_does_unpacked(tmp_path):
    paths = [path for path in sorted(CORPUS.glob("*/**/*.*")) if not path.name.startswith("LICENSE")]
    assert len(paths) > 30
    for path in paths:
        run("pack", path, "-o", tmp_path / "one.ckpack", "--force")
        assert listing(tmp_path / "one.ckpack") == listing(path), path


def test_the_pack_of_version_1_is_read_by_ckpt_and_by_its_specification(tmp_path):
    sums = dict(line.split()[::-1] for line in (VERSION_1 / "SHA256SUMS").read_text().splitlines())
    run("unpack", VERSION_1 / "run.ckpack", "-o", tmp_path / "run")
    pack = Pack((VERSION_1 / "run.ckpack").read_bytes(), lambda name: (VERSION_1 / name).read_bytes())
    for files in (files_in(tmp_path / "run"), pack.files()):
        assert {name: hashlib.sha256(data).hexdigest() for name, data in files.items()} == sums
    assert pack.seen >= {("method", method) for method in range(5)} | {("plane", kind) for kind in range(3)}
    assert pack.seen >= {("types", kind, kind) for kind in range(8)} | {("types", 7, 5), ("types", 7, 6)}
    assert pack.seen >= {
        ("reference", "earlier", True),
        ("reference", "base", True),
        ("reference", "base", False),
    }


def test_the_specification_decodes_what_is_written_today(tmp_path):
    """Any bits at all, so that every NaN, infinity and subnormal is converted as the page says."""
    floats = [torch.float32, torch.float16, torch.bfloat16]
    base, tuned = {}, {}
    for old, new in ((old, new) for old in floats for new in floats):
        bits = torch.randint(0, 256, (2001 * old.itemsize,), dtype=torch.uint8)
        base[f"{old}.{new}"] = bits.view(old)
        tuned[f"{old}.{new}"] = bits.view(old).to(new, copy=True)
        tuned[f"{old}.{new}"].view(torch.uint8)[:: 7 * new.itemsize] += 1
    base["long"] = torch.randn(140_000)
    tuned["long"] = base["long"] * 1.001
    save_file(base, tmp_path / "base.safetensors")
    found = packed(
        save(tuned, tmp_path / "t.pt"), tmp_path / "t.ckpack", "--base", tmp_path / "base.safetensors"
    )
    assert found["parts"][0]["tensors"] == 10
    pack = Pack((tmp_path / "t.ckpack").read_bytes(), lambda name: (tmp_path / name).read_bytes())
    assert pack.files() == {"t.pt": (tmp_path / "t.pt").read_bytes()}


def test_a_pack_is_a_checkpoint(finetune, tmp_path):
    _, tuned, pack = finetune
    assert listing(pack) == listing(tuned)
    run("diff", tuned, pack)
    assert report("verify", pack)["checksummed"] == 5
    for command, name in (("shrink", "small.pt"), ("convert", "flat.safetensors")):
        run(command, tuned, "-o", tmp_path / name)
        run(command, pack, "-o", tmp_path / f"again.{name}")
        assert listing(tmp_path / f"again.{name}") == listing(tmp_path / name)
    run("unpack", pack, "--only", "*layers.[12].*", "-o", tmp_path / "two.safetensors")
    two = load_file(tmp_path / "two.safetensors")
    assert sorted(two) == ["bert.layers.1.weight", "bert.layers.2.weight"]
    assert all(torch.equal(value, load(tuned)[name]) for name, value in two.items())


def test_no_command_replaces_a_pack_or_its_base(finetune, tmp_path):
    base, tuned, pack = finetune
    before = files_in(tmp_path)
    assert "never changed in place" in refusal("shrink", pack, "--in-place")
    assert "it is the input" in refusal("convert", pack, "-o", base, "--force")
    assert "it is the pack's base" in refusal("unpack", pack, "-o", base, "--force")
    assert "it is the input" in refusal("unpack", pack, "-o", pack, "--force")
    assert "it is the input" in refusal("pack", tuned, "-o", tuned, "--force")
    assert "it is the base" in refusal("pack", tuned, "--base", base, "-o", base, "--force")
    assert "already exists" in refusal("unpack", pack, "-o", tuned)
    assert "packed already" in refusal("pack", pack, "-o", tmp_path / "twice.ckpack")
    assert "it is no pack" in refusal("unpack", tuned, "-o", tmp_path / "out")
    dry = report("pack", tuned, "--base", base, "-o", tmp_path / "dry.ckpack", "--dry-run")
    assert (dry["output_bytes"], dry["estimated"]) == (pack.stat().st_size, False)
    assert report("unpack", pack, "--dry-run")["files"][0]["name"] == "tuned.pt"
    assert files_in(tmp_path) == before


def test_a_wrong_or_missing_base_is_an_error_and_nothing_is_written(finetune, tmp_path):
    base, _, pack = finetune
    right, out = base.read_bytes(), tmp_path / "out.pt"
    save_file(weights(), tmp_path / "other.safetensors")
    assert "is not the base" in refusal("unpack", pack, "-o", out, "--base", tmp_path / "other.safetensors")
    base.write_bytes(right[:-1] + bytes([right[-1] ^ 1]))
    assert "is not the base" in refusal("unpack", pack, "-o", out)
    assert "is not the base" in refusal("verify", pack)
    assert "differs from the base" in refusal("convert", pack, "-o", out)
    base.unlink()
    for command in (["unpack", pack, "-o", out], ["inspect", pack], ["verify", pack]):
        assert xxhash.xxh3_128_hexdigest(right) in refusal(*command)
    assert not out.exists()


def test_a_base_is_found_when_it_has_moved_or_is_packed_too(finetune, tmp_path):
    base, tuned, pack = finetune
    (tmp_path / "store").mkdir()
    moved = shutil.move(base, tmp_path / "store")
    for place in (moved, tmp_path / "store"):
        run("diff", tuned, pack, env=os.environ | {"CKPT_BASE": f"/nowhere:{place}"})
    run("unpack", pack, "-o", tmp_path / "a.pt", "--base", moved)
    run("pack", moved, "-o", tmp_path / "base.safetensors.ckpack")
    os.remove(moved)
    run("unpack", pack, "-o", tmp_path / "b.pt")
    assert (tmp_path / "a.pt").read_bytes() == (tmp_path / "b.pt").read_bytes() == tuned.read_bytes()


def test_a_base_that_does_not_help_is_not_needed(tmp_path):
    base, other = save(weights(), tmp_path / "base.pt"), save(weights(), tmp_path / "other.pt")
    found = packed(other, tmp_path / "o.ckpack", "--base", base)
    assert (found["base"], found["warning_codes"]) == (None, ["no_effect"])
    base.unlink()
    run("verify", tmp_path / "o.ckpack")


def test_a_folder_keeps_its_links_modes_times_and_empty_folders(tmp_path):
    folder, out = tmp_path / "run", tmp_path / "out"
    (folder / "empty/deeper").mkdir(parents=True)
    (folder / "step10").mkdir()
    shutil.copy(fixture("mt_fp32"), folder / "step10/model.pt")
    (folder / "last.pt").symlink_to("step10/model.pt")
    (folder / "latest").symlink_to(folder / "step10")
    (folder / "café \udcff.sh").write_text("#!/bin/sh\n")
    (folder / "café \udcff.sh").chmod(0o700)
    os.utime(folder / "step10/model.pt", (1, 1_000_000_000))
    (tmp_path / "secret").write_text("not a part of the run")
    (folder / "outside").symlink_to(tmp_path / "secret")
    for _ in range(2):
        found = packed(folder, folder / "run.ckpack", "--force")
        assert (found["files"], found["warning_codes"]) == (2, ["left_out"])
    run("unpack", folder / "run.ckpack", "-o", out, errors="replace")
    assert sorted(path.name for path in out.iterdir()) == [
        "café \udcff.sh",
        "empty",
        "last.pt",
        "latest",
        "step10",
    ]
    assert (os.readlink(out / "last.pt"), os.readlink(out / "latest")) == ("step10/model.pt", "step10")
    assert (out / "empty/deeper").is_dir()
    assert (out / "café \udcff.sh").stat().st_mode & 0o777 == 0o700
    assert (out / "last.pt").stat().st_mtime == 1_000_000_000
    run("diff", fixture("mt_fp32"), folder / "run.ckpack/latest/model.pt")
    run("unpack", folder / "run.ckpack/last.pt", "-o", tmp_path / "one.pt")
    assert (tmp_path / "one.pt").read_bytes() == fixture("mt_fp32").read_bytes()
    assert "no such file" in refusal("inspect", folder / "run.ckpack/step11")


def test_a_sharded_folder_is_paired_with_its_base_and_read_in_place(tmp_path):
    for name, state, flags in (
        ("base", base := weights(), []),
        ("tuned", trained(base), ["--max-shard-size", "30KB"]),
    ):
        (tmp_path / name).mkdir()
        run(
            "convert",
            save(state, tmp_path / f"{name}.pt"),
            "-o",
            tmp_path / name / "model.safetensors",
            *flags,
        )
        (tmp_path / name / "config.json").write_text('{"model_type": "own"}')
    for path in (tmp_path / "tuned", tmp_path / "tuned/model.safetensors.index.json"):
        found = packed(path, tmp_path / "t.ckpack", "--base", tmp_path / "base", "--force")
        assert (found["parts"][0]["code"], found["parts"][0]["tensors"]) == ("base", 4)
        assert diff(path, tmp_path / "t.ckpack")["size"]["causes"] == []
        assert listing(tmp_path / "t.ckpack") == listing(path)


def test_damage_to_a_run_names_its_tensors_and_spares_the_other_files(tmp_path):
    (tmp_path / "run").mkdir()
    state = weights()
    for step in (1, 2, 10):
        save(state := trained(state), tmp_path / f"run/checkpoint{step}.pt")
    path, out = tmp_path / "run.ckpack", tmp_path / "out"
    assert packed(tmp_path / "run", path)["earlier"]["tensors"] == 8
    pack, data = Pack(path.read_bytes()), bytearray(path.read_bytes())
    (_, _, (_, placements)) = pack.entries[1]
    data[pack.chunks[placements[2][1]][0][0] + 100] ^= 1
    path.write_bytes(data)
    lost = [f"checkpoint{step}.pt/layers.2.weight" for step in (2, 10)]
    assert report("verify", path, status=1)["faults"][0]["paths"] == lost
    assert ", ".join(lost) in refusal("unpack", path, "-o", out)
    assert not out.exists()
    assert report("unpack", path, "-o", out, "--skip-damaged")["lost"] == [
        "checkpoint2.pt",
        "checkpoint10.pt",
    ]
    assert files_in(out) == {"checkpoint1.pt": (tmp_path / "run/checkpoint1.pt").read_bytes()}
    assert "checkpoint2.pt is damaged" in refusal("recover", path, "-o", tmp_path / "whole")
    assert report("recover", path / "checkpoint10.pt", "-o", tmp_path / "rest.pt")["lost"] == [
        "layers.2.weight"
    ]


def crafted(entries, streams=b"\0", version=1):
    """A pack whose checksums are right. Each entry is a name and the bytes that follow it."""
    listed = b"".join(bytes([len(name)]) + name + rest for name, rest in entries)
    contents = bytes(5) + streams + bytes([len(entries)]) + listed
    frame = zstandard.compress(contents)
    hashes = xxhash.xxh3_128_digest(b"") * sum(rest[0] == 0 for _, rest in entries)
    index = bytes([len(contents), len(frame)]) + frame + hashes
    header = b"\x89CKPACK\n" + struct.pack("<IIQ", version, zlib.crc32(index), len(index))
    return header + index + index + header


EMPTY_FILE, FOLDER, LINK_TO_FIRST = bytes(6), b"\1", b"\2\0"


@pytest.mark.parametrize(
    ("pack", "message"),
    [
        *(
            (crafted([(name, EMPTY_FILE)]), "not inside its folder")
            for name in (b"../x", b"/x", b"a/../../x", b"a\0")
        ),
        (crafted([(b"a", FOLDER), (b"b", LINK_TO_FIRST), (b"b/x", EMPTY_FILE)]), "inside a file or a link"),
        (crafted([(b"a", EMPTY_FILE), (b"a", EMPTY_FILE)]), "two entries have one name"),
        (crafted([(b"a", LINK_TO_FIRST)]), "a part that is not there"),
        (crafted([(b"a", EMPTY_FILE)], streams=b"\1\0\x80\x80\x80\x80\x80\x01\0"), "lacks its chunks"),
        (crafted([(b"a", EMPTY_FILE)], version=2), "upgrade ckpt"),
    ],
)
def test_a_pack_that_breaks_the_rules_is_refused(pack, message, tmp_path):
    (tmp_path / "sound.ckpack").write_bytes(crafted([(b"a/b", EMPTY_FILE)]))
    assert report("unpack", tmp_path / "sound.ckpack", "--dry-run")["files"][0]["name"] == "a/b"
    (tmp_path / "bad.ckpack").write_bytes(pack)
    assert message in refusal("unpack", tmp_path / "bad.ckpack", "-o", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.ckpack", "sound.ckpack"]


def test_inspect_and_du_estimate_a_pack(tmp_path):
    (tmp_path / "run").mkdir()
    state = weights(size=20_000)
    for step in (1, 2):
        state = trained(state)
        path = save(
            state | {"copy.weight": state["layers.0.weight"].clone()}, tmp_path / f"run/model{step}.pt"
        )
    one, whole = packed(path, tmp_path / "one.ckpack"), packed(tmp_path / "run", tmp_path / "run.ckpack")
    assert report("inspect", path)["estimated_packed_bytes"] == pytest.approx(one["output_bytes"], rel=0.04)
    assert report("inspect", path, "--quick")["estimated_packed_bytes"] is None
    assert report("inspect", tmp_path / "one.ckpack")["pack"]["bytes"] == one["output_bytes"]
    assert (
        report("du", tmp_path / "run", "--estimate")["runs"][0]["estimated_packed_bytes"]
        == whole["output_bytes"]
    )
    assert report("du", tmp_path / "run")["runs"][0]["estimated_packed_bytes"] is None
    (listed,) = report("du", tmp_path / "one.ckpack")["checkpoints"]
    assert listed["by_role"]["weights"] == pytest.approx(one["output_bytes"], rel=0.02)
