import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("data_files", "train_tools")

TOKENIZER_FILES = ["config.json", "vocab.json", "merges.txt", "tokenizer.json"]


@pytest.fixture
def corpora():
    """The folder with multi30k, wikitext-2, banking77 and codah."""
    if not os.environ.get("CKPT_TEST_DATA"):
        pytest.skip("CKPT_TEST_DATA does not name a folder with text/")
    return Path(os.environ["CKPT_TEST_DATA"]) / "text"


@pytest.fixture
def multi30k(corpora):
    return corpora / "multi30k"


def download(model, files):
    from huggingface_hub import hf_hub_download

    try:
        paths = [Path(hf_hub_download(model, name)) for name in files]
    except OSError as error:
        pytest.skip(f"{model} cannot be downloaded: {error}")
    return paths[0].parent


@pytest.fixture(scope="session")
def roberta_base():
    """A folder with config.json, model.safetensors, vocab.json and merges.txt."""
    return download("FacebookAI/roberta-base", [*TOKENIZER_FILES, "model.safetensors"])


@pytest.fixture(scope="session")
def gpt2_tokenizer():
    return download("openai-community/gpt2", TOKENIZER_FILES)


@pytest.fixture(autouse=True)
def work_in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
