import os
import re

import pytest
from served import training_checkpoint
from toolkit import save
from web_server import WebServer


@pytest.fixture
def real_hub():
    """The only way out of the isolation below."""


@pytest.fixture(autouse=True)
def server(request, tmp_path, monkeypatch):
    """A web server, which is also every default endpoint. No token, key, cache or proxy is inherited."""
    (tmp_path / "www").mkdir()
    monkeypatch.chdir(tmp_path)
    with WebServer(tmp_path / "www") as started:
        if "real_hub" not in request.fixturenames:
            for name in list(os.environ):
                if re.match(
                    r"HF_|HUGGING|TRANSFORMERS_|AWS_|BOTO_|XDG_CACHE|CKPT_SCRATCH|.*_PROXY$", name.upper()
                ):
                    monkeypatch.delenv(name)
            monkeypatch.setenv("HOME", str(tmp_path / "home"))
            monkeypatch.setenv("HF_ENDPOINT", started.url + "/no-hub")
            monkeypatch.setenv("AWS_ENDPOINT_URL", started.url + "/no-s3")
            monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield started


@pytest.fixture
def model(server):
    return save(training_checkpoint(), server.root / "model.pt")
