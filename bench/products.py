"""The share of a process's time that goes into matrix products, as `perf` samples it."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

# The BLAS's kernels with their packing, and the small products inside our attention.
PRODUCTS = re.compile(r"gemm|gemv|::multiply")


class Profile:
    """Samples a process while its count of updates is in `span`. The samples stay for `perf report`."""

    def __init__(self, path: Path, span: range) -> None:
        path.unlink(missing_ok=True)
        self.path = path
        self.span = span
        self.recorder: subprocess.Popen[bytes] | None = None

    def watch(self, process: int, updates: int) -> None:
        if updates == self.span.start and shutil.which("perf"):
            flags = ["--quiet", "--no-buildid", "--event=cpu-clock", "--freq=199", f"--pid={process}"]
            self.recorder = subprocess.Popen(
                ["perf", "record", *flags, "--output", self.path], stderr=subprocess.DEVNULL
            )
        elif updates == self.span.stop and self.recorder:
            self.recorder.send_signal(signal.SIGINT)

    def product_share(self) -> float | None:
        """None if perf is missing, or is not allowed to sample."""
        if not self.recorder:
            return None
        self.recorder.wait()
        script = ["perf", "script", "--fields=ip,sym", "--input", str(self.path)]
        samples = subprocess.run(script, capture_output=True, encoding="utf-8").stdout.splitlines()
        return sum(bool(PRODUCTS.search(sample)) for sample in samples) / len(samples) if samples else None
