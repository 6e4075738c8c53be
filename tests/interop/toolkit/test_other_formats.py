"""Pickles, joblib, flax and ONNX, as their own libraries write and read them."""

import collections
import json
import os
import pickle

import joblib
import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch
from onnx import TensorProto, helper, numpy_helper
from toolkit import described, diff, listing, load, refusal, report, run

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype("f4")


def arrays():
    return {
        "fc.weight": normal(40, 30),
        "fortran": np.asfortranarray(normal(33, 20)),
        "strided": normal(9, 8)[::2, 1:],
        "big_endian": np.arange(600, dtype=">i4"),
        "half": normal(3).astype("f2"),
        "bfloat": normal(700).astype(ml_dtypes.bfloat16),
        "complex": normal(4).view("c8"),
        "flags": normal(5) > 0,
        "scalar": np.array(2.5),
        "empty": np.zeros((0, 3), "u1"),
    }


def leaves(tree, prefix=""):
    """As `listing` gives them."""
    if isinstance(tree, dict):
        return {path: leaf for key in tree for path, leaf in leaves(tree[key], f"{prefix}{key}/").items()}
    is_array = hasattr(tree, "shape") and not isinstance(tree, np.generic)
    return {prefix[:-1]: described(np.asarray(tree))} if is_array else {}


def dump(value, path, protocol=4):
    path.write_bytes(pickle.dumps(value, protocol))
    return path


@pytest.mark.parametrize("protocol", range(6))
def test_a_pickle_of_arrays_at_every_protocol(protocol, tmp_path):
    zoo = {"model": collections.OrderedDict(arrays()), "__author__": "Detectron2 Model Zoo"}
    path = dump(zoo, tmp_path / "model.pkl", protocol)
    assert listing(path) == leaves(zoo)
    found = report("inspect", path)
    assert (found["format"], found["layout"]) == ("pickle", "plain")
    run("convert", path, "-o", tmp_path / "model.pth")
    state = load(tmp_path / "model.pth", weights_only=True)["model"]
    assert {name: described(tensor) for name, tensor in state.items()} == leaves(zoo["model"])


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_of_torch_tensors(protocol, tmp_path):
    state = {"a.weight": torch.randn(50, 40).T, "a.bias": torch.nn.Parameter(torch.randn(3).bfloat16())}
    path = dump(state, tmp_path / "a.pkl", protocol)
    assert listing(path) == {name: described(tensor) for name, tensor in state.items()}


def test_a_pickle_runs_nothing_and_names_what_it_leaves(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = dump({"w": normal(3), "trap": Trap()}, tmp_path / "a.pkl")
    assert {"name": "posix.mkdir", "weights_only": False} in report("verify", path)["imports"]
    assert not (tmp_path / "ran").exists()
    path.write_bytes(path.read_bytes() * 2)
    assert "after its first pickle" in report("inspect", path)["warnings"][0]
    assert "what was not read" in report("diff", path, path)["unconfirmed"][0]
    path.write_bytes(pickle.dumps("a header") + path.read_bytes())
    assert "its first pickle holds no arrays" in refusal("inspect", path)


def test_a_npy_of_several_arrays_loses_none(tmp_path):
    saved = [normal(3, 2), normal(5)]
    with (path := tmp_path / "a.npy").open("wb") as file:
        for array in [*saved, np.array(["text"])]:
            np.save(file, array)
    assert "after its arrays" in run("convert", path, "-o", tmp_path / "a.safetensors").stderr
    assert list(listing(tmp_path / "a.safetensors").values()) == [described(array) for array in saved]


def test_paddles_conventions(tmp_path):
    """As paddle.save lays a state dict out below protocol 4, but that its slices are of 1 GiB."""
    weight, half = normal(6, 5), normal(4).astype(ml_dtypes.bfloat16)
    saved = {
        "half": half.view("u2"),
        "StructuredToParameterName@@": {"fc.weight": "linear_0.w_0", "half": "linear_1.w_0"},
        "fc.weight@@.0": weight.ravel()[:20],
        "fc.weight@@.1": weight.ravel()[20:],
        "UnpackBigParamInfor@@": {
            "fc.weight": {"OriginShape": (6, 5), "slices": ["fc.weight@@.0", "fc.weight@@.1"]}
        },
    }
    path = dump(saved, tmp_path / "a.pdparams", 2)
    assert listing(path) == leaves({"half": half, "fc.weight": weight})
    assert report("inspect", path)["format"] == "paddle"


@pytest.mark.parametrize("compress", [0, 3, ("lzma", 1)])
@pytest.mark.parametrize("protocol", [2, 5])
def test_joblib(compress, protocol, tmp_path):
    others = {
        "text": np.array(["a", "bcd"]),
        "objects": np.array([{"a": 1}, None]),
        "dates": np.array(["2020-01-01"], "M8[D]"),
        "records": np.ones(3, [("a", "i2"), ("b", "f8")]),
    }
    saved = others | arrays() | {f"large{index}": normal(300, 500) for index in range(3)}
    saved["tied"] = saved["large0"]
    joblib.dump(saved, path := tmp_path / "a.joblib", compress=compress, protocol=protocol)
    assert listing(path) == leaves({k: v for k, v in joblib.load(path).items() if k not in others})
    assert report("inspect", path)["format"] == "joblib"
    run("convert", path, "-o", tmp_path / "a.pt")
    back = load(tmp_path / "a.pt")
    assert all(np.array_equal(back[name], array) for name, array in others.items())


def test_an_estimator_still_predicts_after_convert(tmp_path):
    from sklearn.ensemble import RandomForestClassifier

    inputs = normal(60, 4)
    forest = RandomForestClassifier(3, random_state=0).fit(inputs, np.where(inputs[:, 0] > 0, "yes", "no"))
    joblib.dump(forest, tmp_path / "a.joblib", compress=True)
    run("convert", tmp_path / "a.joblib", "-o", tmp_path / "a.pt")
    assert np.array_equal(load(tmp_path / "a.pt").predict_proba(inputs), forest.predict_proba(inputs))


def test_joblibs_compression_is_checked_and_limited(tmp_path):
    joblib.dump({"w": normal(9000)}, path := tmp_path / "a.joblib", compress=1)
    whole = path.read_bytes()
    path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert "compressed data is damaged" in refusal("inspect", path)
    joblib.dump(np.broadcast_to(np.float64(0), 26_000_000), path, compress=1)
    assert "limit of 200 MB" in refusal("inspect", path)


@pytest.fixture(scope="module")
def train_state():
    import flax.linen as nn
    import jax
    import optax
    from flax.training.train_state import TrainState

    params = {
        "Dense_0": {"kernel": normal(200, 100), "bias": normal(100)},
        "Dense_1": {"kernel": normal(100, 7).astype(ml_dtypes.bfloat16)},
    }
    params = jax.tree.map(jax.numpy.asarray, params)
    return TrainState.create(apply_fn=nn.Dense(7).apply, params=params, tx=optax.adam(1e-3))


@pytest.mark.parametrize("chunk_bytes", [2**30, 1000])
def test_a_flax_train_state(chunk_bytes, train_state, tmp_path, monkeypatch):
    from flax import serialization

    monkeypatch.setattr(serialization, "MAX_CHUNK_SIZE", chunk_bytes)
    (path := tmp_path / "checkpoint_7").write_bytes(serialization.to_bytes(train_state))
    assert (b"__msgpack_chunked_array__" in path.read_bytes()) == (chunk_bytes == 1000)
    assert listing(path) == leaves(serialization.msgpack_restore(path.read_bytes()))
    found = report("inspect", path)
    assert (found["format"], found["parameters"]) == ("flax", 20_800)
    assert [(s["name"], s["role"]) for s in found["sections"] if s["bytes"]] == [
        ("params", "weights"),
        ("opt_state", "optimizer"),
    ]
    run("strip", path, "-o", tmp_path / "a.safetensors")
    assert set(listing(tmp_path / "a.safetensors")) == {"Dense_0.kernel", "Dense_0.bias", "Dense_1.kernel"}


def test_flaxs_batch_statistics_are_found_again_in_a_flat_file(tmp_path):
    from flax import serialization

    variables = {
        "params": {"Dense_0": {"kernel": normal(4, 4)}},
        "batch_stats": {"Norm_0": {"mean": normal(4)}},
    }
    (path := tmp_path / "a.msgpack").write_bytes(serialization.to_bytes(variables))
    run("convert", path, "-o", tmp_path / "a.safetensors")
    assert len(listing(tmp_path / "a.safetensors")) == 2
    assert not report("diff", path, tmp_path / "a.safetensors")["differs"]


def test_every_value_that_flax_writes(tmp_path):
    from flax import serialization

    numbers = [0, 200, 70_000, 2**40, 2**64 - 1, -1, -100, -1000, -70_000, -(2**40), 0.5]
    plain = {"numbers": numbers, "text": "é" * 200, "bytes": b"\0\1", "none": None, "yes": True, "c": 1 + 2j}
    tensors = {name: array for name, array in arrays().items() if name != "big_endian"}
    tree = plain | tensors | {"loss": np.float32(0.25), "f8": normal(3).astype(ml_dtypes.float8_e5m2)}
    (path := tmp_path / "a.msgpack").write_bytes(serialization.msgpack_serialize(tree))
    assert listing(path) == leaves(serialization.msgpack_restore(path.read_bytes()))
    run("convert", path, "-o", tmp_path / "a.pt")
    back = load(tmp_path / "a.pt")
    assert {key: back[key] for key in (*plain, "loss")} == plain | {"loss": 0.25}


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_pickle_of_jax_arrays(protocol, train_state, tmp_path):
    from flax.core import freeze

    path = dump(freeze({"params": train_state.params}), tmp_path / "a.pkl", protocol)
    assert listing(path) == leaves({"params": train_state.params})


def onnx_model(tensors, nodes=()):
    return helper.make_model(helper.make_graph(list(nodes), "graph", [], [], list(tensors)))


def save_onnx(path, **tensors):
    onnx.save(onnx_model(numpy_helper.from_array(array, name) for name, array in tensors.items()), path)
    return path


def bare(path):
    return {name.removeprefix("@constants/"): entry for name, entry in listing(path).items()}


@pytest.mark.parametrize("form", ["raw", "typed", "one file", "a file each"])
def test_onnx_tensors_of_every_type(form, tmp_path):
    tensors = []
    for code in {*range(1, 21)} - {TensorProto.STRING}:
        dtype = helper.tensor_dtype_to_np_dtype(code)
        values = normal(*((150, 130) if code in (TensorProto.FLOAT16, TensorProto.INT64) else (3, 5))) * 9
        values = (np.abs(values) if dtype.kind == "u" else values).astype(dtype)
        if form == "typed":
            tensors.append(helper.make_tensor(dtype.name, code, values.shape, values.ravel()))
            assert not tensors[-1].raw_data
        else:
            tensors.append(numpy_helper.from_array(values, dtype.name))
    options = {"save_as_external_data": "file" in form, "all_tensors_to_one_file": form == "one file"}
    onnx.save(onnx_model(tensors), path := tmp_path / "a.onnx", size_threshold=0, **options)
    assert bare(path) == {
        t.name: described(numpy_helper.to_array(t)) for t in onnx.load(path).graph.initializer
    }
    assert report("inspect", path)["file_bytes"] == sum(file.stat().st_size for file in tmp_path.iterdir())


def test_onnx_constants_subgraphs_and_what_is_not_read(tmp_path):
    values = {"then": normal(4, 2), "else": normal(4, 2), "in node": normal(9), "axes": np.array([0, -1])}

    def constant(name):
        return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(values[name]))

    def branch(name):
        return helper.make_graph([], name, [], [], [numpy_helper.from_array(values[name], "w")])

    choice = helper.make_node("If", ["flag"], ["y"], then_branch=branch("then"), else_branch=branch("else"))
    odd = [
        helper.make_tensor("labels", TensorProto.STRING, [1], [b"cat"]),
        helper.make_tensor("codes", TensorProto.INT4, [3, 3], range(-4, 5)),
    ]
    onnx.save(onnx_model(odd, [constant("in node"), constant("axes"), choice]), path := tmp_path / "a.onnx")
    found = listing(path)
    assert found.pop("codes")[:2] == ("int4", [3, 3])
    names = {"w": "else", "w#2": "then", "in node": "in node", "@constants/axes": "axes"}
    assert found == {path: described(values[name]) for path, name in names.items()}
    found = report("inspect", path)
    assert found["parameters"] == 8 + 8 + 9 + 9
    assert "labels" in found["warnings"][0]


def test_a_buffer_of_indices_is_no_constant_of_the_exporter(tmp_path):
    indices = [numpy_helper.from_array(np.arange(4), name) for name in ("order", "val_6", "onnx::Gather_a")]
    (tmp_path / "model/onnx").mkdir(parents=True)
    onnx.save(onnx_model(indices), tmp_path / "model/onnx/model_quantized.onnx")
    run("convert", tmp_path / "model", "-o", tmp_path / "a.safetensors")
    assert list(listing(tmp_path / "a.safetensors")) == ["order"]


def test_two_onnx_graphs_on_the_same_weights_differ(tmp_path):
    for name, slope in (("a", 0.1), ("b", 0.2)):
        nodes = [helper.make_node("LeakyRelu", ["w"], ["y"], alpha=slope)]
        onnx.save(onnx_model([numpy_helper.from_array(np.eye(2), "w")], nodes), tmp_path / f"{name}.onnx")
    changes = diff(tmp_path / "a.onnx", tmp_path / "b.onnx")["config"]
    assert [change["key"] for change in changes] == ["@metadata/onnx/graph_hash"]


def test_external_data_stays_inside_the_models_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    (tmp_path / "outside").write_bytes(bytes(16))
    (folder / "inside").write_bytes(bytes(16))
    (folder / "link").symlink_to("../outside")
    (folder / "up").symlink_to("..")
    (folder / "alias").symlink_to("inside")

    def model_with(location, offset=0):
        tensor = TensorProto(name="w", dims=[4], data_type=1, data_location=TensorProto.EXTERNAL)
        tensor.external_data.add(key="location", value=location)
        tensor.external_data.add(key="offset", value=str(offset))
        (folder / "a.onnx").write_bytes(onnx_model([tensor]).SerializeToString())
        return folder / "a.onnx"

    for location in ("../outside", str(tmp_path / "outside"), "up/../../outside", ""):
        assert "is not inside its folder" in refusal("inspect", model_with(location))
    for location in ("link", "up/outside"):
        assert "is a link out of its folder" in refusal("inspect", model_with(location))
    assert "is missing" in refusal("inspect", model_with("absent"))
    assert "truncated" in refusal("inspect", model_with("inside", 1))
    assert listing(model_with("alias")) == {"w": described(np.zeros(4, "f4"))}

    # The Hub's cache keeps both files as links.
    (snapshot := tmp_path / "snapshot").mkdir()
    (snapshot / "model.onnx").symlink_to(model_with("model.onnx_data"))
    (snapshot / "model.onnx_data").symlink_to(folder / "inside")
    assert list(listing(snapshot / "model.onnx")) == ["w"]


def test_the_limits_of_nesting_and_values(tmp_path):
    def sized(tag, payload):
        return bytes([tag, len(payload) % 128 + 128, len(payload) // 128]) + payload

    graph = b""
    for _ in range(101):
        graph = sized(0x0A, sized(0x2A, sized(0x32, graph)))  # a node, its attribute, and that one's graph
    for content, limit in [
        (b"\x08\x08" + sized(0x3A, graph), "limit of 100"),
        (b"\x81\xa1a" * 1002, "limit of 1,000"),
        (b"\x80\x02" + b"N0" * 5_000_001 + b"N.", "limit of 5 million"),
    ]:
        (tmp_path / "a").write_bytes(content)
        assert limit in refusal("inspect", tmp_path / "a")


@pytest.fixture
def files(tmp_path):
    from flax import serialization

    weights = {"fc.weight": normal(200, 100), "fc.bias": normal(200)}
    (folder := tmp_path / "files").mkdir()
    (folder / "flax_model.msgpack").write_bytes(serialization.to_bytes(weights))
    joblib.dump(weights, folder / "a.joblib")
    joblib.dump(weights, folder / "z.joblib", compress=True)
    dump(weights, folder / "a.pkl")
    save_onnx(folder / "model.onnx", **weights)
    return sorted(folder.iterdir())


def test_a_cut_file_is_a_fault_and_a_pack_is_exact(files, tmp_path):
    for path in files:
        whole = path.read_bytes()
        for kept in (len(whole) // 2, len(whole) - 1):
            (tmp_path / "cut").write_bytes(whole[:kept])
            assert report("verify", tmp_path / "cut", status=1)["faults"][0]["code"] == "truncated", path
        run("pack", path, "-o", tmp_path / "a.ckpack", "--force")
        assert listing(tmp_path / "a.ckpack") == listing(path)
        run("unpack", tmp_path / "a.ckpack", "-o", tmp_path / "back", "--force")
        assert (tmp_path / "back").read_bytes() == whole


def test_a_pack_takes_the_external_data_along(tmp_path):
    model = onnx_model([numpy_helper.from_array(normal(40, 30), "w")])
    onnx.save(model, path := tmp_path / "a.onnx", save_as_external_data=True, location="a.data")
    assert report("pack", path, "-o", tmp_path / "a.ckpack")["warnings"] == []
    assert listing(tmp_path / "a.ckpack") == listing(path)
    run("unpack", tmp_path / "a.ckpack", "-o", tmp_path / "back")
    for name in ("a.onnx", "a.data"):
        assert (tmp_path / "back" / name).read_bytes() == (tmp_path / name).read_bytes()


def test_no_output_passes_for_what_it_is_not(files, tmp_path):
    torch.save({"w": torch.ones(2)}, tmp_path / "a.pt")
    for source in (tmp_path / "a.pt", *files):
        for name in ("b.onnx", "b.msgpack", "b.joblib", "b.pdparams"):
            for flags in ((), ("--to", "torch")):
                assert "ckpt writes no" in refusal("shrink", source, "-o", tmp_path / name, *flags)
    for path in files:
        assert "does not write" in refusal("shrink", path, "--in-place", "--to", "torch")
        assert "gives no format" in refusal("shrink", path, "-o", tmp_path / "b.pkl")
    model = files[0].with_name("model.onnx")
    for name in ("b.pt", "b.safetensors", "b.h5", "b.npz"):
        assert any(
            "not the ONNX graph" in w for w in report("convert", model, "-o", tmp_path / name)["warnings"]
        )
    assert not any(finding["command"] for finding in report("inspect", model)["findings"])


def test_exports_and_data_beside_a_model_are_no_part_of_it(files, tmp_path):
    folder = files[0].parent
    (folder / "onnx").mkdir()
    (folder / "model.onnx").rename(folder / "onnx/model.onnx")
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    safetensors.numpy.save_file({"fc.weight": normal(300, 100)}, folder / "model.safetensors")
    assert report("inspect", folder)["parameters"] == 30_000
    run("shrink", folder, "-o", small := tmp_path / "small")
    assert listing(small)["fc.weight"][0] == "float16"
    assert not (small / "flax_model.msgpack").exists()
    for name in ("onnx/model.onnx", "a.pkl", "a.joblib"):
        assert (small / name).read_bytes() == (folder / name).read_bytes()

    # With nothing else, each is the model.
    for gone, left in (("model.safetensors", "flax"), ("flax_model.msgpack", "onnx")):
        (folder / gone).unlink()
        found = report("inspect", folder)
        assert (found["format"], found["parameters"]) == (left, 20_200)
        assert "ckpt fit" in refusal("convert", folder, "--to", "huggingface", "-o", tmp_path / "out")
        assert "gives no format" in refusal("shrink", folder, "-o", tmp_path / "out")


def test_pickled_predictions_are_no_saves_of_a_run(tmp_path):
    for epoch in (1, 2):
        dump({"logits": normal(9, 2)}, tmp_path / f"predictions_epoch_{epoch}.pkl")
        dump({"model": {"fc.weight": normal(9, 2)}}, tmp_path / f"model_{epoch}.pkl")
    found = report("du", tmp_path)["checkpoints"]
    assert sorted(os.path.basename(save["path"]) for save in found) == ["model_1.pkl", "model_2.pkl"]


@pytest.mark.parametrize(
    ("name", "content", "opened", "expected"),
    [
        ("a.tflite", b"\x1c\0\0\0TFL3" + bytes(40), "a.tflite", "a TFLite model"),
        ("saved_model.pb", b"\x08\x01\x12\x05" + bytes(5), "saved_model.pb .", "a TensorFlow SavedModel"),
        (
            "a.data-00000-of-00001",
            b"\x80\x03" + bytes(40),
            "a.data-00000-of-00001 .",
            "a TensorFlow checkpoint",
        ),
        ("a.index", bytes(40) + bytes.fromhex("57fb808b247547db"), "a.index", "a TensorFlow checkpoint"),
        ("100/_CHECKPOINT_METADATA", b"{}", "100 .", "an Orbax checkpoint"),
    ],
)
def test_other_frameworks_files_are_named(name, content, opened, expected, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(content)
    for place in opened.split():
        assert f"it is {expected}, which ckpt does not read; " in refusal("inspect", tmp_path / place)
