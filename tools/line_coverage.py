"""Report which lines of the libraries the tests have run. `./dev coverage` runs the tests and then this."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "coverage"
LIBRARIES = ("libckpt", "converters")
LEAST_PERCENT = 90


def lines_run() -> dict[Path, dict[int, bool]]:
    """A line of a header or a template counts once, and as run if any copy of it has."""
    files: dict[Path, dict[int, bool]] = defaultdict(dict)
    for notes in BUILD.rglob("*.gcno"):
        command = ["gcov", "--json-format", "--stdout", str(notes)]
        for file in json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["files"]:
            lines = files[(BUILD / file["file"]).resolve()]
            for line in file["lines"]:
                lines[line["line_number"]] = lines.get(line["line_number"], False) or line["count"] > 0
    return files


def main() -> int:
    files, missed, enough = lines_run(), [], True
    for library in LIBRARIES:
        own = {path: lines for path, lines in sorted(files.items()) if path.is_relative_to(ROOT / library)}
        run, total = sum(sum(lines.values()) for lines in own.values()), sum(map(len, own.values()))
        print(f"{library}: {100 * run / total:.1f}% of {total:,} lines")
        enough = enough and 100 * run >= LEAST_PERCENT * total
        for path, lines in own.items():
            missed += [
                f"{path.relative_to(ROOT)}:{number}\n" for number in sorted(lines) if not lines[number]
            ]
    (BUILD / "missed.txt").write_text("".join(missed))
    print("build/coverage/missed.txt lists the lines that did not run.")
    return 0 if enough else 1


if __name__ == "__main__":
    sys.exit(main())
