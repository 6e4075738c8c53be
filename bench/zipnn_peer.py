"""`zipnn_peer.py DTYPE|undo IN OUT` codes one file, and prints its seconds, MiB and processor seconds."""

import json
import os
import resource
import sys
import time
from pathlib import Path

from zipnn import ZipNN


def main(job: str, source: Path, target: Path) -> None:
    threads = len(os.sched_getaffinity(0))
    start, processor = time.perf_counter(), time.process_time()
    data = source.read_bytes()
    if job == "undo":
        result = ZipNN(threads=threads).decompress(data)
    else:
        result = ZipNN(bytearray_dtype=job, threads=threads).compress(data)
    with target.open("wb") as out:
        out.write(result)
        out.flush()
        os.fsync(out.fileno())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([time.perf_counter() - start, peak, time.process_time() - processor]))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
