"""The first inputs for the readers of plain pickles, joblib, flax and ONNX."""

import io
import pickle

import joblib
import ml_dtypes
import numpy as np
import torch


def tree():
    kernel = np.arange(6, dtype="f4").reshape(2, 3)
    layer = {"kernel": kernel, "bias": np.ones(3, ml_dtypes.bfloat16)}
    return {
        "params": {"fc": layer},
        "opt_state": {"mu": kernel.T},
        "step": np.int32(3),
        "lr": [0.1, -2, None],
    }


def pickles():
    import jax.numpy as jnp

    def dumped(value, **options):
        joblib.dump(value, buffer := io.BytesIO(), **options)
        return buffer.getvalue()

    odd = [np.array(["ab"]), np.array([None, np.ones(1)], object), np.ones(1, "i2,f4"), np.ones(2, ">f8")]
    slices = {"w": {"OriginShape": (2, 2), "slices": ["w@@.0", "w@@.1"]}}
    paddle = {"StructuredToParameterName@@": {"w": "a"}, "UnpackBigParamInfor@@": slices}
    paddle |= {"w@@.0": np.ones(3, "u2"), "w@@.1": np.ones(1, "u2")}
    return [
        *(pickle.dumps(tree(), protocol) for protocol in range(6)),
        *(pickle.dumps(value) for value in (paddle, [jnp.ones(2)], {"a.weight": torch.eye(2)})),
        *(dumped(value, compress=level) for value in (tree(), odd) for level in (0, 3)),
    ]


def flax_files():
    from unittest.mock import patch

    from flax import serialization

    values = (tree(), np.ones(3), {"a": np.ones(0), "b": [2**63, -300, "text", b"\0", 1j, True]})
    with patch.object(serialization, "MAX_CHUNK_SIZE", 8):
        chunked = serialization.msgpack_serialize(tree())
    return [chunked, *map(serialization.msgpack_serialize, values)]


def onnx_models():
    from onnx import TensorProto, helper, numpy_helper

    def model(tensors, *nodes):
        return helper.make_model(helper.make_graph(nodes, "g", [], [], tensors)).SerializeToString()

    def raw(name, *shape, value=0.747):
        return numpy_helper.from_array(np.full(shape, value, "f4"), name)

    typed = [helper.make_tensor(f"t{code}", code, [2], [1, 0]) for code in (1, 3, 7, 9, 10, 11, 13, 14, 22)]
    outside = TensorProto(name="w", dims=[2, 2], data_type=1, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": "data", "offset": "8", "length": "16"}.items():
        outside.external_data.add(key=key, value=value)
    branch = helper.make_graph([helper.make_node("Constant", [], ["c"], value=raw("", 2))], "b", [], [], [])
    return [
        model(typed),
        model([outside], helper.make_node("If", ["x"], ["y"], then_branch=branch, else_branch=branch)),
        model(
            [raw("a", 2, 1, 2, value=0.864), raw("b", 2, value=-0.864), raw("c", 3, 2), raw("fc.bias", 2)],
            helper.make_node("Conv", ["x", "a", "b"], ["y"], "/conv/Conv"),
            helper.make_node("MatMul", ["y", "c"], ["z"], "/fc/MatMul"),
            helper.make_node("Add", ["fc.bias", "z"], ["out"], "/fc/Add"),
        ),
        model(
            [raw("a", 1, 4, 2), raw("b", 1, 4, 1), raw("c", 1, 8)],
            helper.make_node("Identity", ["c"], ["d"]),
            helper.make_node("LSTM", ["x", "a", "b", "d"], ["y"], "/rnn/LSTM"),
        ),
    ]
