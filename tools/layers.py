"""Check that no folders include each other, and that converters keeps to its share of libckpt's headers."""

import argparse
import graphlib
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

LIBRARIES = ["libckpt", "tokenizers", "converters", "libtrain", "gui"]

# Beside support/, these are the private headers of libckpt that a format needs.
FOR_FORMATS = """io/cursor io/distant io/foreign_files io/input_file io/input_folder io/output_file
    io/output_tree io/read_ahead io/tar_reader io/zip_format io/zip_reader io/zip_writer
    kernels/numbers kernels/simd layout/recognise model/graph model/literal model/numpy
    model/origin model/paths model/storages model/views pickle/instructions torch/containers
    torch/dialect"""
# The folders of converters that also analyse or transform what they read have these too.
BEYOND_FORMATS = {
    ".": """analysis/digests analysis/secret_text analysis/secrets analysis/triage compressed/compressed
        io/destination io/dictionary_file layout/folder_inventory layout/framework
        layout/model_home rewrite/folder_files rewrite/guard rewrite/ties settings/config_check
        surgery/damage surgery/edits surgery/rows surgery/vocabulary torch/weights_only""",
    "container": "analysis/ledger analysis/optimizers model/regions rewrite/guard",
    "distributed": "analysis/digests",
    "folder": """layout/folder_inventory layout/framework layout/layout layout/tied_names rewrite/compact
        rewrite/folder_files""",
    "gguf": "ggml/blocks ggml/encoded layout/model_home rewrite/guard",
    "hdf5": "io/payloads pickle/pickler rewrite/compact torch/speller",
    "models": """diff/comparison fairseq/groups fairseq/names layout/inventory layout/layout rewrite/compact
        rewrite/guard surgery/rows""",
    "onnx_diff": "analysis/digests diff/matching layout/inventory surgery/computed",
    "pack": "analysis/survey diff/matching io/destination io/tree_commit",
    "pages": "analysis/secret_text",
    "runs": """analysis/digests analysis/ledger io/destination layout/folder_inventory layout/numbered_name
        layout/parameters layout/shard_names layout/training_record""",
    "shards": """layout/framework layout/model_home layout/shard_names rewrite/folder_files
        settings/config_check""",
    "torch": "layout/layout",
}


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
        return [reasons[user][used] for used, user in itertools.pairwise(folders)]
    return []


def trespasses(root: Path) -> Iterator[str]:
    sources = root / "converters/src"
    for source, header in includes_under(sources):
        allowed = f"{FOR_FORMATS} {BEYOND_FORMATS.get(str(source.parent.relative_to(sources)), '')}".split()
        is_private = (root / "libckpt/src" / header).exists() and not header.startswith("support/")
        if is_private and header.removesuffix(".h") not in allowed:
            yield f"{source} includes {header}, which is not among libckpt's headers for formats"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).resolve().parent.parent)
    root = parser.parse_args().root
    cycles = filter(None, (cycle_in(root / library / "src") for library in LIBRARIES))
    faults = [*("\n  ".join(["Folders include each other:", *cycle]) for cycle in cycles), *trespasses(root)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
