"""What is typed is what is done: patterns, Python literals, flags, and errors under --json."""

import ast
import json
import re
import subprocess

import pytest
import torch
from toolkit import BIN, assert_same, refusal, rewritten, run, save

NAME = "layers.10.attn.q=proj.weight"


@pytest.mark.parametrize(
    ("pattern", "typed", "in_python"),
    [
        (r"layers\.(\d+)", r"h.\1", None),
        (r"layers\.(\d+)", "h.$1_x", r"h.\1_x"),
        (r"(\d)(\d)", "${2}0$1$$", r"\g<2>0\1$"),
        (r"(?P<n>\d+)", r"\g<n>.\g<0>", None),
        (r"layers(?=\.10)", "h", None),
        (r"(?<=attn\.)q[=]", "query=", None),
        (r"q\=(x)?", r"\1\\", None),
        (r"\.", "_", None),
        ("^", "model.", None),
        ("$", ".old", None),
    ],
)
def test_rename_does_what_pythons_re_does(pattern, typed, in_python, tmp_path):
    renamed, _ = rewritten(
        "edit", save({NAME: torch.ones(1)}, tmp_path / "a.pt"), "--rename", f"{pattern}={typed}"
    )
    assert list(renamed) == [re.sub(pattern, in_python or typed, NAME)]


def test_a_whole_name_is_replaced_once_and_mistakes_are_refused(tmp_path):
    path = save({NAME + ".lora_A.default.weights": torch.ones(1)}, tmp_path / "a.pt")
    assert list(rewritten("edit", path, "--rename", "(.*)=model.$1")[0]) == [
        f"model.{NAME}.lora_A.default.weights"
    ]
    for rule, cause in ((r"(\d+)=$2", "group 2"), (r"a=\q", r"escape \q"), (r"(\w+\.?)+\.bias=x", "limit")):
        assert cause in refusal("edit", path, "--rename", rule, "--dry-run")


LITERALS = r"""
'a\nb' | (5) | 5, | ((1,),) | () | 'caf\u00e9 \U0001f600 \xe9 \101' | "it's" | '\'\q' | r'\n\''
'a' "b" | '''a'b'''
b'\xff\0' | 1_000 | -0x10 | 0o17 | 0b11 | 0xe | +3 | - 3 | 1e-3 | 1E+400 | .5 | 5. | -0.0 | 2j | 1-2.5j
123456789012345678901234567890 | -0xffffffffffffffffff | {1, 1.0, 2} | set() | {} | [] | [1, [2,],]
{'a': [1, (2,)], 1: 2, True: 3, (1, 'x'): None} | False | 7 # seven
"""


def test_set_stores_what_literal_eval_gives(tmp_path):
    literals = [text.strip() for text in re.split(r"[|\n]", LITERALS.strip())]
    path = save(
        {"w": torch.ones(1), "config": dict.fromkeys(map(str, range(len(literals))), 1)}, tmp_path / "a.pt"
    )
    edited, _ = rewritten("edit", path, *(f"--set=config/{n}={text}" for n, text in enumerate(literals)))
    for text, stored in zip(literals, edited["config"].values(), strict=True):
        assert_same(stored, ast.literal_eval(text))
        assert repr(stored) == repr(ast.literal_eval(text))
    for text in ("1+1", "[1 2]", "[,]", "{[1]: 2}", "1__0", "'a", r"'\x1'", "'a' b'b'", "0xg"):
        with pytest.raises((SyntaxError, ValueError, TypeError)):
            ast.literal_eval(text)
        assert "cannot replace" in refusal("edit", path, f"--set=config/0={text}", "--dry-run")


def test_an_unknown_flag_is_named():
    for arguments in ("diff a b --tolerance 1e-3", "inspect --tolerance 1 a", "shrink a --tolerance=1"):
        assert "no flag --tolerance;" in refusal(*arguments.split())


def test_errors_come_as_json_too(tmp_path):
    path = save({"w": torch.ones(1)}, tmp_path / "a.pt")
    (taken := tmp_path / "b.pt").touch()
    result = run("convert", path, "-o", taken, "--json", status=2)
    error = {"message": "it already exists", "hint": "add --force to replace it", "path": str(taken)}
    assert json.loads(result.stdout) == {"error": error} and "it already exists" in result.stderr
    assert json.loads(run("inspect", "--json", "--nope", status=2).stdout)["error"]["path"] is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n  "a": 2,\n}', "line 3, column 1: no comma"),
        ('{\n  // mine\n  "a": 2\n}', "line 2, column 3: JSON has no comments"),
        ("{'a': 2}", "double quotes"),
        ('{"a": True}', "true, false and null"),
        ('{"a": 2', "ends too early"),
    ],
)
def test_a_slip_in_json_is_named(text, cause, tmp_path):
    (tmp_path / "model.safetensors.index.json").write_text(text)
    assert cause in refusal("inspect", tmp_path / "model.safetensors.index.json")


def test_heavy_libraries_are_loaded_only_by_what_needs_them(tmp_path):
    def loaded(*arguments):
        command = [BIN / "ckpt", *arguments]
        log = subprocess.run(
            command, env={"LD_DEBUG": "libs"}, capture_output=True, text=True, check=True
        ).stderr
        return set(re.findall(r"calling init: \S*lib(hdf5|crypto|pcre2)", log))

    path = save({"w": torch.ones(1)}, tmp_path / "a.pt")
    assert loaded("shrink", path, "-o", tmp_path / "b.safetensors") == set()
    assert loaded("inspect", path, "--hash") == {"crypto"}
    assert "hdf5" in loaded("convert", path, "-o", tmp_path / "b.h5")
