"""hf:// against a mock of the Hub, the cache of its own client, and the real one."""

import json
import re
import shutil
import socket
from pathlib import Path

import h5py
import pytest
import torch
from served import assert_shrinks_alike, model_folder
from toolkit import listing, refusal, report, run, save
from web_server import Hub, Reply


@pytest.fixture
def hub(server, monkeypatch):
    with Hub(model_folder(server.root / "repository"), server) as started:
        monkeypatch.setenv("HF_ENDPOINT", started.url)
        monkeypatch.setenv("HF_TOKEN", Hub.TOKEN)
        yield started


def test_the_hubs_token_stays_with_the_hub(hub, server):
    assert_shrinks_alike("hf://org/name", hub.root)
    assert server.log and not any("authorization" in each.headers for each in server.log)
    assert all(Hub.COMMIT in each.path for each in hub.log[1:])


def test_revisions_files_and_links_of_the_hub(hub):
    expected = listing(hub.root)
    shutil.copytree(hub.root, "copy")
    shutil.move("copy", hub.root / "sub")
    for url in [
        "hf://org/name@refs/pr/1/sub",
        "hf://models/org/name/sub",
        "hf://org/name@refs%2Fpr%2F1/sub/",
        f"hf://org/name@{Hub.COMMIT}/sub",
        f"{hub.url}/org/name/tree/main/sub",
    ]:
        assert listing(url) == expected
    assert "put hf:// before it" in refusal("inspect", "org/name")
    hub.tamper = lambda request, reply: Reply(404) if request.path.startswith("/api/") else None
    assert listing("hf://org/name/sub/model.safetensors.index.json") == expected
    assert listing(f"{hub.url}/org/name/blob/main/model.safetensors.index.json?download=true") == expected


def test_the_hubs_refusals_and_where_its_token_is_kept(hub, monkeypatch):
    assert "no such revision" in refusal("inspect", "hf://org/name@v9")
    assert "no such file" in refusal("inspect", "hf://org/name/absent.bin")
    assert "hf://ORG/NAME" in refusal("inspect", "hf://org/name/../other")
    monkeypatch.delenv("HF_TOKEN")
    assert "HF_TOKEN" in refusal("inspect", "hf://org/name")
    Path("home/.cache/huggingface").mkdir(parents=True)
    Path("home/.cache/huggingface/token").write_text(Hub.TOKEN + "\n")
    run("inspect", "hf://org/name")
    hub.tamper = lambda request, reply: Reply(
        403, {"X-Error-Code": "GatedRepo", "X-Error-Message": Hub.TOKEN}
    )
    message = refusal("inspect", "hf://org/name")
    assert "gated" in message and Hub.TOKEN not in message


def test_a_file_that_does_not_arrive_is_not_passed_over(hub):
    save({"head.weight": torch.ones(3, 3)}, hub.root / "head.bin")
    hub.tamper = lambda request, reply: Reply(500, {"Retry-After": 0}) if "head.bin" in request.path else None
    assert "head.bin" in refusal("inspect", "hf://org/name")


def test_a_copy_for_another_runtime_is_counted_and_not_opened(hub, server):
    with h5py.File(hub.root / "tf_model.h5", "w") as file:
        for index in range(20):
            file[f"layer{index}/kernel"] = torch.randn(200, 200).numpy()
    assert report("inspect", "hf://org/name")["files"] == report("inspect", hub.root)["files"]
    assert sum("tf_model" in each.path for each in server.log) <= 1


def test_a_listed_name_cannot_leave_the_output(hub):
    def rename(request, reply):
        if "/tree/" in request.path:
            reply.body = reply.body.replace(b"empty.txt", b"../escaped.txt")

    hub.tamper = rename
    assert "not inside its folder" in refusal("shrink", "hf://org/name", "-o", "out")


def test_the_cache_of_the_hubs_own_client_is_used(hub, server, tmp_path, monkeypatch):
    from huggingface_hub import snapshot_download

    cache = tmp_path / "home/.cache/huggingface/hub"
    snapshot_download("org/name", endpoint=hub.url, token=Hub.TOKEN, cache_dir=cache)
    server.log.clear()
    assert_shrinks_alike("hf://org/name", hub.root)
    assert not server.log
    hub.log.clear()
    with monkeypatch.context() as offline:
        offline.setenv("HF_HUB_OFFLINE", "1")
        assert_shrinks_alike("hf://org/name", hub.root)
        assert "HF_HUB_OFFLINE" in refusal("inspect", "hf://org/other")
    assert not hub.log
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert listing("hf://org/name") == listing(hub.root)
        assert "cannot reach" in refusal("inspect", "hf://org/other")


def test_a_model_of_the_real_hub(real_hub):
    result = run("inspect", "hf://facebook/bart-large-cnn", "--json", status=(0, 2))
    if re.search("cannot reach|HTTP 40|HF_HUB_OFFLINE", result.stderr):
        pytest.skip(result.stderr)
    assert json.loads(result.stdout)["parameters"] == 406_290_432
