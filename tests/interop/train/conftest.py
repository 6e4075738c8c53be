import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("train_tools")


@pytest.fixture
def multi30k():
    if not os.environ.get("CKPT_TEST_DATA"):
        pytest.skip("CKPT_TEST_DATA does not name a folder with text/multi30k")
    return Path(os.environ["CKPT_TEST_DATA"]) / "text/multi30k"


@pytest.fixture(autouse=True)
def work_in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
