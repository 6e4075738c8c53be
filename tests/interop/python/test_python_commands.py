"""The commands as Python's functions: the same reports and files as the program gives."""

import inspect
import json
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from pathlib import Path

import ckpt
import numpy as np
import psutil
import pytest
import torch
from toolkit import BIN, ROOT, load, report, run, save

OLD, NEW = ROOT / "samples/pretrained.pt", ROOT / "samples/finetuned.pt"
WITH_PACKAGE = os.environ | {"PYTHONPATH": str(Path(ckpt.__file__).parents[1])}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_command_is_a_function_with_every_flag():
    commands = re.findall(r"^  (\S+)  ", run("--help").stdout, re.MULTILINE)
    own = commands[: commands.index("gui")]
    assert {"inspect", "diff", "shrink", "unpack", "clean"} <= set(own)
    for command in own:
        flags = set(re.findall(r"^  (?:-\w, )?--([\w-]+)", run(command, "--help").stdout, re.MULTILINE))
        names = inspect.signature(getattr(ckpt, command.replace("-", "_"))).parameters
        keywords = {name.rstrip("_").replace("_", "-") for name in names if not re.search("paths?$", name)}
        assert keywords == flags - {"json"}, command
    assert run("--version").stdout == f"ckpt {ckpt.__version__}\n"


def test_reports_are_the_programs():
    assert ckpt.inspect(NEW, by=["module", "dtype"], hash=True) == report(
        "inspect", NEW, "--by", "module,dtype", "--hash"
    )
    assert ckpt.config(bytes(NEW), all=True) == report("config", NEW, "--all")
    assert ckpt.verify([OLD, NEW]) == report("verify", OLD, NEW)
    difference = ckpt.diff(OLD, str(NEW), atol=1e-9, only="encoder.*")
    assert difference == report("diff", OLD, NEW, "--atol", "1e-9", "--only", "encoder.*", status=1)
    assert difference["differs"] and json.loads(json.dumps(difference)) == difference


def test_files_are_the_programs():
    ckpt.shrink(NEW, "ours.pt", dtype="bf16", keep=["*layer_norm*", "*bias"], no_tie=True, force=False)
    run("shrink", NEW, "-o", "its.pt", "--dtype=bf16", "--keep=*layer_norm*", "--keep=*bias", "--no-tie")
    assert Path("ours.pt").read_bytes() == Path("its.pt").read_bytes()
    ckpt.average(OLD, NEW, output="ours.pt", weights=[3, 0.5], force=True)
    run("average", OLD, NEW, "-o", "its.pt", "--weights=3,0.5", "--force")
    assert Path("ours.pt").read_bytes() == Path("its.pt").read_bytes()
    ckpt.pack(NEW, "new.ckpack")
    ckpt.unpack("new.ckpack", "again.pt")
    assert Path("again.pt").read_bytes() == NEW.read_bytes()


def test_a_setting_is_stored_as_its_value_and_not_its_repr():
    save({"model": {"w": torch.ones(2)}, "args": {"data": "", "name": "", "lrs": []}}, "in.pt")
    ckpt.edit("in.pt", "out.pt", set={"data": Path("a/b"), "name": np.str_("c"), "lrs": [np.float32(0.5)]})
    assert load("out.pt")["args"] == {"data": "a/b", "name": "c", "lrs": [0.5]}
    with pytest.raises(TypeError, match="cannot be a dtype"):
        ckpt.edit("in.pt", "other.pt", set={"name": torch.float16})


def test_dicts_and_lists_become_rules():
    weights = {f"layers.{n}.weight": torch.full((2, 2), float(n)) for n in range(4)}
    save({"model": weights, "args": {"name": "old", "lr": 1.0, "sizes": [1]}}, "in.pt")
    settings = {"name": "123", "lr": 0.25, "sizes": [4, 5]}
    ckpt.edit("in.pt", "out.pt", keep_layers=[0, 3], rename={r"layers\.(\d)": r"h.\1"}, set=settings)
    out = load("out.pt")
    assert out["args"] == settings
    assert {name: value[0, 0].item() for name, value in out["model"].items()} == {
        "h.0.weight": 0,
        "h.1.weight": 3,
    }


@pytest.mark.parametrize("name", ["--force", "-", "diff", "a b\n'$(c)'", "[a,b]", os.fsdecode(b"\xff")])
def test_any_name_is_only_a_name(name):
    shutil.copy(NEW, name)
    assert ckpt.inspect(name, quick=True)["file_bytes"] == NEW.stat().st_size
    ckpt.shrink(NEW, output=name, force=True)
    assert os.listdir() == [name] and os.path.getsize(name) < NEW.stat().st_size / 4


def test_an_empty_value_takes_no_other_word():
    ckpt.edit(NEW, "out.pt", extract="encoder.*", add_prefix="")
    assert all(name.startswith("encoder.") for name in load("out.pt"))


def test_errors_have_their_parts():
    Path("taken.pt").write_text("mine")
    with pytest.raises(ckpt.Error) as caught:
        ckpt.shrink(NEW, "taken.pt")
    error = pickle.loads(pickle.dumps(caught.value))  # as a pool of processes would
    wanted = report("shrink", NEW, "-o", "taken.pt", status=2)["error"]
    assert {"message": error.message, "hint": error.hint, "path": error.path} == wanted
    assert f"ckpt: {error}\n" == run("shrink", NEW, "-o", "taken.pt", status=2).stderr
    assert Path("taken.pt").read_text() == "mine"

    with pytest.raises(ckpt.Error, match=r"absent\.pt") as caught:
        ckpt.verify(NEW, "absent.pt")
    assert caught.value.report["results"][0]["faults"] == []
    with pytest.raises(ckpt.Error, match="fp7"):
        ckpt.shrink(NEW, dtype="fp7", dry_run=True)
    with pytest.raises(ckpt.Error, match="empty list"):
        ckpt.diff(OLD, NEW, only=[])
    for wrong in ({"dry_rum": True}, {"output": True}, {"dtype": torch.float16}):
        with pytest.raises(TypeError):
            ckpt.shrink(NEW, **wrong)


def test_warnings_are_pythons():
    with pytest.warns(ckpt.CheckpointWarning, match="no_effect") as caught:
        ckpt.shrink(NEW, dtype="keep", keep="*bias", dry_run=True)
    assert caught[0].filename == __file__


def test_threads_run_commands_at_once():
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda n: ckpt.shrink(NEW, f"{n}.pt"), range(4)))
    assert [each["output"] for each in reports] == [f"{n}.pt" for n in range(4)]
    assert len({each["outputs"][0]["sha256"] for each in reports}) == 1


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to Python", "to its group, as a terminal does"])
def test_ctrl_c_leaves_nothing(send):
    """The output would be 8 GiB, so the signal comes long before its end."""
    save({"weight": torch.arange(1024.0).expand(2**21, 1024)}, "in.pt")
    script = """
import ckpt, os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    ckpt.convert("in.pt", "folder", to="safetensors", max_shard_size="1GB")
except KeyboardInterrupt:
    print(os.listdir())
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], env=WITH_PACKAGE, stdout=subprocess.PIPE, start_new_session=True
    ) as python:
        while len(os.listdir()) == 1:
            assert python.poll() is None
            time.sleep(0.002)
        (program,) = psutil.Process(python.pid).children()
        send(python.pid, signal.SIGINT)
        assert python.stdout.read() == b"['in.pt']\n"
    assert not program.is_running()


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_a_notebook_gets_tables_in_which_names_stay_text():
    name = "<img src=x onerror=alert(1)>\u202e&amp;"
    save({"args": {name: name}, "model": {f"{name}{n}": torch.ones(512) for n in range(60)}}, "in.pt")
    reports = [ckpt.inspect("in.pt", stats=True), ckpt.config("in.pt", all=True), ckpt.diff("in.pt", OLD)]
    for page in (Page(each._repr_html_()) for each in reports):
        assert page.tags <= {"div", "h4", "p", "table", "thead", "tbody", "tr", "th", "td"}
        assert any(name.replace("\u202e", "\\u202e") in text for text in page.texts)
    assert {"sections", "120.0 KiB", "and 10 more"} <= set(Page(reports[0]._repr_html_()).texts)


def test_the_types_catch_mistakes_and_only_those(tmp_path):
    Path("use.py").write_text("""import pathlib, ckpt
size: int = ckpt.shrink(pathlib.Path("a"), "b", dtype="bf16", keep=["c"], max_error=0.1)["output_bytes"]
ckpt.edit("a", output="b", rename={"c": "d"}, keep_layers=[0, 2])
tensor: ckpt.Tensor = ckpt.load("a", tensors=lambda each: each.astype("float32"))["b"]
ckpt.shrink("a", dtype="fp7")
ckpt.cast("a", "b")
ckpt.inspect("a", quik=True)
tensor.shape.upper()
""")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--cache-dir=/dev/null", "use.py"]
    environment = os.environ | {"MYPYPATH": WITH_PACKAGE["PYTHONPATH"]}
    printed = subprocess.run(mypy, env=environment, capture_output=True, text=True).stdout
    assert re.findall(r"^(\S+): error", printed, re.MULTILINE) == [f"use.py:{n}" for n in (5, 6, 7, 8)], (
        printed
    )


def test_python_dash_m_is_the_program():
    ours = subprocess.run(
        [sys.executable, "-m", "ckpt", "diff", OLD, NEW], env=WITH_PACKAGE, capture_output=True
    )
    its = subprocess.run([BIN / "ckpt", "diff", OLD, NEW], capture_output=True)
    assert (ours.returncode, ours.stdout) == (1, its.stdout)


def test_the_manuals_examples_run():
    shutil.copytree(ROOT / "samples", "samples")
    blocks = re.findall(
        r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.MULTILINE | re.DOTALL
    )
    exec("\n".join(blocks), {})
    assert Path("small.pt").exists()
