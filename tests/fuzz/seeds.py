"""The first inputs of each fuzzer: the fixtures, and small files that the real libraries write."""

import argparse
import bz2
import collections
import gzip
import io
import json
import lzma
import pickle
import struct
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
import zstandard

TESTS = Path(__file__).resolve().parents[1]
FIXTURES = TESTS / "fixtures"
sys.path[:0] = [str(TESTS / "interop" / "toolkit"), str(TESTS / "support")]

import pack_decoder  # noqa: E402
import test_reading  # noqa: E402
import toolkit  # noqa: E402


def written(write, *values, **options):
    buffer = io.BytesIO()
    write(*[buffer if value is ... else value for value in values], **options)
    return buffer.getvalue()


def saved(value, **options):
    return written(torch.save, value, ..., **options)


def checkpoints():
    module = torch.nn.Linear(2, 2)
    optimizer = torch.optim.Adam(module.parameters())
    module(torch.ones(2)).sum().backward()
    optimizer.step()
    weights = {"a.weight": torch.eye(2), "b.weight": torch.eye(2), "a.bias": torch.ones(2).half()}
    embeddings = {"decoder.embed_tokens.weight": torch.eye(3), "decoder.layers.0.fc1.weight": torch.eye(2)}
    fairseq = {
        "model": embeddings,
        "optimizer_history": [{"num_updates": 1}],
        "extra_state": {"ema": embeddings},
    }
    views = {
        name: view for name, view in test_reading.views().items() if view.untyped_storage().nbytes() < 99
    }
    grid = torch.arange(12.0).view(3, 4)
    return [
        {"model": weights, "ema": dict(weights), "optimizer": optimizer.state_dict(), "args": {"lr": 0.1}},
        fairseq | {"args": argparse.Namespace(arch="transformer", lr=[1.0], max_tokens=9, fp16=True)},
        fairseq | {"cfg": {"task": {"_name": "translation"}, "model": {"encoder": {"layers": "${task.n}"}}}},
        {"state_dict": weights | {"ema.a.weight": torch.eye(2)}, "hyper_parameters": {"batch_size": 2}},
        collections.OrderedDict(turned=grid.t(), part=grid[1:, ::2], storage=grid.storage()),
        {"sparse": grid.to_sparse(), "quantized": torch.quantize_per_tensor(grid, 0.1, 3, torch.qint8)},
        {"wide": grid.double() * 1e9, "new": grid.to(torch.float8_e5m2), "count": grid.to(torch.uint16)},
        {"array": np.arange(150.0), "text": "x" * 1100},  # long enough to be left in the file
        module,
        views,
        test_reading.arrays(),
        test_reading.oddities(),
    ]


def entries(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as source:
        return {name: source.read(name) for name in source.namelist()}


def deflated(archive):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as target:
        for name, data in entries(archive).items():
            target.writestr(name, data.replace(b"little", b"big"))
    return buffer.getvalue()


def pickles():
    archives = [saved(value, pickle_protocol=protocol) for value in checkpoints() for protocol in (2, 5)]
    plain = [1, -(2**70), 2**40, 0.5, True, None, "\u00e9\n", b"\xff", {1}, (1, 2), {"a": np.float32(1)}]
    return [entries(archive)["archive/data.pkl"] for archive in archives] + [
        *(pickle.dumps(plain, protocol) for protocol in range(6)),
        b"(S'a\\x41\\n\\101'\nicopy_reg\n_reconstructor\n(c__main__\nOld\no2U\x01ap1\n0g1\n\x87.",
    ]


def zips():
    archives = [saved(value) for value in checkpoints()[::3]]
    stored = [(FIXTURES / "formats/v1" / name).read_bytes() for name in ("model.pt", "model.npz")]
    arrays = written(np.savez_compressed, ..., **test_reading.arrays())
    return [*archives, *stored, arrays, deflated(archives[0]), archives[0][:-1200]]


def tars():
    def archive(kind):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w", format=kind) as tar:
            for name, data in test_reading.first_release_members().items():
                info = tarfile.TarInfo(name)
                info.size, info.pax_headers = len(data), {"size": str(len(data))}
                tar.addfile(info, io.BytesIO(data))
        return buffer.getvalue().rstrip(b"\0") + bytes(600)

    return [archive(tarfile.PAX_FORMAT), archive(tarfile.GNU_FORMAT)]


def safetensors_files():
    dtypes = [torch.float64, torch.bfloat16, torch.float8_e4m3fn, torch.bool, torch.int64, torch.complex64]
    tensors = {f"{index}.weight": torch.eye(2).to(dtype) for index, dtype in enumerate(dtypes)}
    header = b'{"a":{"dtype":"F4","shape":[2,2],"data_offsets":[0,2]},"__metadata__":{"x":"a","y.z":"a"}}'
    return [
        (FIXTURES / "formats/v1/model.safetensors").read_bytes(),
        safetensors.torch.save(tensors, {"tied.weight": "0.weight"}),
        struct.pack("<Q", len(header)) + header + bytes(2),
    ]


def gguf(version, order):
    def pack(layout, *values):
        return struct.pack(order + layout.replace("N", "I" if version == 1 else "Q"), *values)

    def text(words):
        return pack("N", len(words)) + words.encode()

    header = b"GGUF" + pack("INN", version, 3, 4) + text("general.alignment") + pack("II", 4, 8)
    header += text("name") + pack("I", 8) + text("a") + text("split.count") + pack("IH", 2, 1)
    header += text("list") + pack("IIN2f", 9, 6, 2, 1, 2)
    for name, kind, offset in (("blk.0.ffn_up.weight", 2, 0), ("new", 250, 24), ("token_embd.weight", 1, 32)):
        header += text(name) + pack("INNIQ", 2, 32, 1, kind, offset)
    return header + bytes(-len(header) % 8) + bytes(range(96))


def folders():
    def joined(files):
        return b"".join(b"<<file>>" + name.encode() + b"\n" + data for name, data in files.items())

    def files_in(folder):
        return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}

    def legacy(value):
        return saved(value, _use_new_zipfile_serialization=False)

    with tempfile.TemporaryDirectory() as folder:
        dcp.save(
            {"model": {"a.weight": torch.eye(2)}, "list": [{"a": 1}]}, checkpoint_id=folder, no_dist=True
        )
        distributed = files_in(folder)
    states = {"module": {"w": torch.ones(2).half()}, "param_shapes": [{"w": (2,)}], "ds_version": "1"}
    states |= {"shared_params": {"v": "w"}}
    frozen = {"frozen_param_shapes": {"f": (1,)}, "frozen_param_fragments": {"f": torch.ones(1)}}
    deepspeed = [
        {
            f"{prefix}mp_rank_00_model_states.pt": legacy(states | extra),
            "zero_pp_rank_0_mp_rank_00_optim_states.pt": legacy(
                {"optimizer_state_dict": {key: [torch.ones(2)]}}
            ),
        }
        for prefix, key, extra in (
            ("", "single_partition_of_fp32_groups", {}),
            ("zero_pp_rank_0_", "fp32_flat_groups", frozen),
        )
    ]
    shards = files_in(FIXTURES / "formats/v1/sharded") | {
        "config.json": b'{"model_type":"a","dtype":"float16"}'
    }
    return [joined(files) for files in (distributed, *deepspeed, shards)]


def byte_pairs():
    words = ["<s>", "<pad>", "</s>", "<unk>", "a", "b", "ab", "aab"]
    vocabulary = {word: number for number, word in enumerate(words)}
    tokenizer = {
        "normalizer": None,
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True},
        "added_tokens": [{"id": 8, "content": "<mask>", "lstrip": True}],
        "model": {"vocab": vocabulary, "merges": ["a b", ["a", "ab"]]},
    }
    return [json.dumps(tokenizer).encode(), json.dumps(vocabulary).encode() + b"\0#version: 0.2\na b\na ab\n"]


def chunks():
    folder = FIXTURES / "formats/pack_1"
    pack = pack_decoder.Pack((folder / "run.ckpack").read_bytes(), lambda name: (folder / name).read_bytes())
    return [
        struct.pack("<BH", kind, count) + pack.data[offset : offset + size - 4]
        for (kind, count, _), [(offset, size, _), *_] in zip(pack.streams, pack.chunks, strict=True)
        if count < 1 << 16
    ]


def unsealed(data):
    """As the target takes a pack: its contents, the rest of its index and its chunks."""
    size = int.from_bytes(data[16:24], "little")
    index = pack_decoder.Fields(data[24 : 24 + size])
    contents_size = index.number()
    parts = pack_decoder.unframed(index.sized(), contents_size), index.read()
    sized = (bytes([len(part) % 128 + 128, len(part) // 128]) + part for part in parts)
    return b"".join(sized) + data[24 + size : -24 - size]


def packs():
    with tempfile.TemporaryDirectory() as temporary:
        run = Path(temporary) / "run"
        (run / "empty").mkdir(parents=True)
        weights = {"w": torch.arange(400.0) % 7 * torch.arange(400.0), "b": torch.zeros(256).half()}
        for step in (1, 2):
            safetensors.torch.save_file(weights, run / f"step{step}.safetensors")
            weights["w"][::9] *= 1.0001
        (run / "last.safetensors").symlink_to("step2.safetensors")
        found = []
        for path in (run, run / "step1.safetensors", *(FIXTURES / "formats/v1").iterdir()):
            toolkit.run("pack", path, "-o", run.with_name("out"), "--force")
            found.append(run.with_name("out").read_bytes())
    return [found[0], *map(unsealed, found)]


def archives():
    weights = safetensors.torch.save({"w": torch.arange(6.0)})
    members = {"m/model.safetensors": weights, "m/config.json": b"{}", f"m/{'a' * 99}/b.txt": b"text"}

    def tar(kind):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w", format=kind) as archive:
            for name, data in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
            link = tarfile.TarInfo("m/last.safetensors")
            link.type, link.linkname = tarfile.SYMTYPE, "model.safetensors"
            archive.addfile(link)
        return buffer.getvalue().rstrip(b"\0") + bytes(1024)

    def zipped(method):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", method) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return buffer.getvalue()

    plain = [*map(tar, (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT))]
    compressors = gzip.compress, bz2.compress, lzma.compress, zstandard.compress
    compressed = [compress(data) for compress in compressors for data in (weights, plain[0])]
    return [*plain, zipped(zipfile.ZIP_STORED), zipped(zipfile.ZIP_DEFLATED), *compressed]


def replies():
    return [
        b"bytes 0-99/1000",
        b'"resolvers";r=0;t=17',
        b'<https://host/a?cursor=1>; rel="next"',
        b'<a href="../"></a><a href="./a%20b.pt"></a><a href="c&amp;d/"></a>',
        b'[{"type":"directory","path":"a"},{"type":"file","path":"a/b","size":3,"oid":"1","lfs":{"oid":"2"}}]',
        b"<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>true</IsTruncated>"
        b"<NextContinuationToken>t</NextContinuationToken>"
        b"<Contents><Key>a/b+%C3%BC</Key><Size>3</Size><ETag>&quot;1&quot;</ETag></Contents></ListBucketResult>",
    ]


def fixtures(pattern):
    return [path.read_bytes() for path in sorted(FIXTURES.glob(pattern)) if path.stat().st_size < 4096]


SEEDS = {
    "pickle": pickles,
    "zip": zips,
    "legacy": lambda: [saved(value, _use_new_zipfile_serialization=False) for value in checkpoints()[:5]],
    "tar": tars,
    "safetensors": safetensors_files,
    "npy": lambda: [
        written(np.save, ..., array) for array in (*test_reading.arrays().values(), np.ones(2, ">c8"))
    ],
    "gguf": lambda: [gguf(3, "<"), gguf(3, ">"), gguf(1, "<")],
    "folder": folders,
    "chunk": chunks,
    "pack": packs,
    "archive": archives,
    "distant": lambda: [*zips(), *SEEDS["legacy"]()],
    "replies": replies,
    "idx": lambda: fixtures("fairseq/datasets/**/*.idx") + fixtures("train/**/*.idx"),
    "dictionary": lambda: [*fixtures("train/**/dict.*"), gzip.compress(b"a 1\r\na 2 #fairseq:overwrite\n")],
    "table": lambda: [b'text,label\r\n"a ""b""\nc",1\n\nd,2', b"a\tb\n1\t2\n", b"a;b\n1;2\n"],
    "labels": lambda: [b"0\n3\r\n+1", b"1.5 -2e3\n0 0\n7 .5\n\n"],
    "bpe": byte_pairs,
    "options": lambda: [
        b"[(16, 3)] * 2 + [(2 * (8 + 8), True),]",
        b"{'a': (1, 2.5), \"b\": [None, True]}",
        b"--flag\n--integer=3\n--reals\n(1e-3, 2)\n--dict\n{'a': 1}\n--texts\na,b\n--text\ndata",
        b"-i\n4\n--boolean\nFalse\n--real\n0.1\n--choice\nb\n--integers\n[1,2]",
    ],
}
