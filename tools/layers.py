"""Check that includes point one way: no folder of a library reaches itself through others."""

import argparse
import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

LIBRARIES = ["libckpt", "tokenizers", "converters", "libtrain", "gui"]


def includes_under(folder: Path) -> Iterator[tuple[Path, str]]:
    for source in sorted(folder.rglob("*")):
        if source.suffix in (".h", ".cpp", ".cu"):
            for header in re.findall(r'^#include "(.+)"', source.read_text(), re.MULTILINE):
                yield source, header


def cycle_in(sources: Path) -> list[str]:
    """The includes that close one cycle among the folders of `sources`."""
    reasons: dict[Path, dict[Path, str]] = defaultdict(dict)
    for source, header in includes_under(sources):
        if (sources / header).exists() and (target := (sources / header).parent) != source.parent:
            reasons[source.parent].setdefault(target, f"{source} includes {header}")
    try:
        graphlib.TopologicalSorter(reasons).prepare()
    except graphlib.CycleError as error:
        folders = error.args[1]
        return [reasons[user][used] for used, user in zip(folders, folders[1:], strict=False)]
    return []


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).resolve().parent.parent)
    root = parser.parse_args().root
    cycles = [cycle for library in LIBRARIES if (cycle := cycle_in(root / library / "src"))]
    for cycle in cycles:
        print("Folders include each other:", *cycle, sep="\n  ")
    return 1 if cycles else 0


if __name__ == "__main__":
    sys.exit(main())
