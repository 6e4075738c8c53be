"""diff shows whether what PyTorch's exporters wrote still has the model's weights."""

import json

import onnx
import pytest
import torch
from onnx import numpy_helper
from toolkit import diff, run, save
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU()),
            *(nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8, eps=1e-3), nn.PReLU(8), nn.BatchNorm2d(8)),
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(8, 8, bias=bias), nn.LayerNorm(8)) for bias in (1, 0, 0)
        )
        self.lstm = nn.LSTM(8, 6, num_layers=2, batch_first=True)
        self.gru = nn.GRU(6, 6, batch_first=True, bidirectional=True)
        self.head = nn.Linear(12, 5)
        for norm in (self.features[1], self.features[4], self.features[6]):
            for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                nn.init.uniform_(tensor, 0.5, 1.5)

    def forward(self, images):
        states = self.features(images).flatten(2).transpose(1, 2)
        for block in self.blocks:
            states = block(states)
        return self.head(self.gru(self.lstm(states)[0])[0].mean(1))


@pytest.fixture(scope="module", params=["torchscript", "dynamo"])
def export(request, tmp_path_factory):
    torch.manual_seed(0)
    model, path = Net().eval(), tmp_path_factory.mktemp("export") / "model.onnx"
    torch.onnx.export(
        model, (torch.randn(2, 3, 8, 8),), path, dynamo=request.param == "dynamo", verbose=False
    )
    return model.state_dict(), path


def not_same(*arguments):
    return {t["path"]: t["status"] for t in diff(*arguments)["tensors"] if t["status"] != "same"}


def test_a_faithful_export_is_the_same(export, tmp_path):
    state, path = export
    for prefix in ("", "module.", "network."):
        model = save({prefix + name: tensor for name, tensor in state.items()}, tmp_path / "model.pt")
        assert not_same(model, path) == {}
        assert "folded into their layers" in run("diff", model, path).stderr
        run("diff", path, model)


def test_any_weight_that_moved_shows(export, tmp_path):
    state, path = export
    for name, tensor in state.items():
        if tensor.is_floating_point():
            moved = tensor.clone()
            moved.view(-1)[-1] += 0.01
            found = not_same(save(state | {name: moved}, tmp_path / "model.pt"), path)
            # The norms of the blocks are equal, so the export has only the first.
            assert set(found.values()) == {"changed"} or found == {name: "removed"}, name
            assert name.startswith("features") or list(found) == [name]


def test_weights_in_the_wrong_place_or_turned_are_changed(export, tmp_path):
    state, path = export
    first, second = "blocks.1.0.weight", "blocks.2.0.weight"
    swapped = save(state | {first: state[second], second: state[first]}, tmp_path / "model.pt")
    assert not_same(swapped, path) == {first: "changed", second: "changed"}
    turned = save(state | {first: state[first].T.contiguous()}, tmp_path / "model.pt")
    assert not_same(turned, path) == {first: "changed"}


def test_an_export_with_no_names_is_paired_by_values(export, tmp_path):
    state, path = export
    model = onnx.load(path)
    for node in model.graph.node:
        node.ClearField("name")
        node.ClearField("metadata_props")
    model.graph.initializer.append(numpy_helper.from_array(torch.randn(7).numpy(), "stray"))
    onnx.save(model, tmp_path / "bare.onnx")
    saved = save(state | {"unused.weight": torch.randn(2, 2)}, tmp_path / "model.pt")
    result = run("diff", saved, tmp_path / "bare.onnx", "--json", status=1)
    assert "nothing shows which weights these were: stray" in result.stderr
    assert "are not in the export" in result.stderr
    found = {t["path"]: t["status"] for t in json.loads(result.stdout)["tensors"] if t["status"] != "same"}
    # With the nodes' modules goes all that shows one tensor to stand for several equal ones.
    found = {
        name: status for name, status in found.items() if not name.startswith(("blocks.1.1", "blocks.2.1"))
    }
    assert found == {"stray": "added", "unused.weight": "removed"}


def test_a_published_export():
    from huggingface_hub import hf_hub_download

    try:
        model = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
        exported = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the models cannot be downloaded: {error}")
    assert not_same(model, exported) == {"pooler.dense.weight": "removed", "pooler.dense.bias": "removed"}
