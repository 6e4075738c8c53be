"""Runs a program under fault_shim.cpp."""

import os
import subprocess
from pathlib import Path

BIN = Path(os.environ.get("CKPT_BIN", Path(__file__).resolve().parents[2] / "build" / "bin"))


class Faulty:
    """A process whose `number`th operation of this `kind` inside `folder` goes wrong."""

    def __init__(self, command, folder, kind, number, action, basic=False):
        self.mark = folder.with_name("struck")
        self.mark.unlink(missing_ok=True)
        self.name = f"{kind} {number} {action}"
        settings = {
            "LD_PRELOAD": str(BIN / "fault_shim.so"),
            "CKPT_FAULT": self.name,
            "CKPT_FAULT_FOLDER": str(folder),
            "CKPT_FAULT_MARK": str(self.mark),
            "CKPT_FAULT_BASIC": "1" if basic else "",
            "OMP_NUM_THREADS": "1",
        }
        self.process = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | settings,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self):
        try:
            self.message = self.process.communicate(timeout=600)[1]
        finally:
            self.process.kill()
        self.status, self.struck = self.process.returncode, self.mark.exists()
        return self


def snapshot(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def restore(folder, files):
    for path in sorted(folder.rglob("*"), reverse=True):
        path.rmdir() if path.is_dir() else path.unlink()
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def visible(files):
    return {name: data for name, data in files.items() if "/." not in f"/{name}"}
