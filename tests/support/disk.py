"""GNU du as the judge of `ckpt du` and `ckpt clean`."""

import subprocess


def du(*paths):
    """`du -sb`, with the folders' own sizes, which it leaves out from coreutils 9.2 on."""
    printed = subprocess.run(["du", "-sbc", *paths], capture_output=True, check=True).stdout
    version = subprocess.run(["du", "--version"], capture_output=True, text=True, check=True).stdout
    counts_folders = tuple(map(int, version.splitlines()[0].split()[-1].split(".")[:2])) < (9, 2)
    folders = {
        entry
        for path in paths
        for entry in [path, *path.rglob("*")]
        if entry.is_dir() and not entry.is_symlink()
    }
    return int(printed.splitlines()[-1].split()[0]) + (
        0 if counts_folders else sum(each.stat().st_size for each in folders)
    )


def assert_accounts_for(usage, *paths):
    checkpoints = usage["checkpoints"]
    assert usage["bytes"] == du(*paths)
    assert sum(each["bytes"] for each in checkpoints) + usage["other_bytes"] == usage["bytes"]
    assert sum(run["bytes"] for run in usage["runs"]) + usage["other_bytes"] == usage["bytes"]
    assert all(sum(each["by_role"].values()) == each["bytes"] for each in checkpoints)
