"""The check of the layers passes on the project, and fails on planted faults."""

import subprocess
import sys

import pytest
from outside_project import ROOT


def check(root):
    return subprocess.run([sys.executable, ROOT / "tools/layers.py", root], capture_output=True, text=True)


def plant(root, includes):
    for name, header in includes.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f'#include "{header}"\n')


def test_the_project_passes():
    assert check(ROOT).returncode == 0


@pytest.mark.parametrize("folders", ["ab", "abc"])
def test_a_cycle_is_named(tmp_path, folders):
    plant(
        tmp_path,
        {f"libtrain/src/{own}/x.h": f"{folders[index - 1]}/x.h" for index, own in enumerate(folders)},
    )
    result = check(tmp_path)
    assert result.returncode == 1
    assert result.stdout.count(" includes ") == len(folders)


def test_a_format_may_not_reach_into_the_analyses(tmp_path):
    plant(tmp_path, {"libckpt/src/analysis/scan.h": "x.h", "converters/src/new/new.cpp": "analysis/scan.h"})
    result = check(tmp_path)
    assert result.returncode == 1
    assert "new.cpp includes analysis/scan.h" in result.stdout
