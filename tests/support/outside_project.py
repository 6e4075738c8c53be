"""Builds and runs samples/library as someone else's project would."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def succeed(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def check_sample(folder, *settings, cmake=("cmake",)):
    succeed(*cmake, "-S", ROOT / "samples/library", "-B", folder, "-G", "Ninja", *settings)
    succeed(*cmake, "--build", folder, "--target", "small")
    source, small = ROOT / "samples/finetuned.pt", folder / "small.pt"
    report = succeed(folder / "small", source, small)
    assert report == f"{source.stat().st_size} -> {small.stat().st_size} bytes\n"
    assert small.stat().st_size < source.stat().st_size / 4
