"""Values a second through each inner loop, on each instruction set that this machine runs."""

import json
import subprocess
from pathlib import Path

from measure import BIN, build, print_table


def run(work: Path) -> None:
    build("kernel_bench")
    command = [str(BIN / "kernel_bench"), "--benchmark_format=json", "--benchmark_min_time=0.1s"]
    rates: dict[str, dict[str, str]] = {}
    for result in json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["benchmarks"]:
        kernel, target = result["name"].split("/")
        rates.setdefault(kernel, {})[target] = f"{result['items_per_second'] / 1e9:.1f}"
    targets = list(next(iter(rates.values())))
    print_table(
        ["Billion values a second", *targets], [[f"`{name}`", *row.values()] for name, row in rates.items()]
    )
