"""`./dev package` runs these on what it has made: unpacked elsewhere, with the build and its tools hidden."""

import os
import subprocess
from pathlib import Path

import pytest
from outside_project import ROOT, check_sample, succeed

HIDE = 'mount -t tmpfs none "$HIDDEN_BUILD" && mount -t tmpfs none "$HIDDEN_TOOLS" && exec "$@"'


def newest(pattern):
    return max((ROOT / "build/packages").glob(pattern), key=os.path.getmtime)


def unpacked(pattern, folder):
    succeed("tar", "-xf", newest(pattern), "-C", folder)
    return next(folder.iterdir()).rename(folder / "moved here")


def on_its_own(*command, cwd):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make a mount namespace")
    hidden = {"HIDDEN_BUILD": str(ROOT / "build"), "HIDDEN_TOOLS": str(Path(os.environ["CKPT_ENV"]).parent)}
    return succeed(
        "unshare", "-rm", "sh", "-c", HIDE, "sh", *command, cwd=cwd, env=hidden | {"PATH": os.defpath}
    )


def check_toolkit(prefix, run):
    documents = prefix / "share/doc/ckpt"
    report = run(documents / "samples/demo.sh", prefix / "bin/ckpt", "out", cwd=prefix.parent)
    assert "Why the size differs" in report and "Wrote out/small.pt" in report
    run(
        prefix / "bin/ckpt", "convert", "out/small.pt", "-o", "small.h5", "--compress", "1", cwd=prefix.parent
    )
    run(prefix / "bin/ckpt", "inspect", "small.h5", "--hash", cwd=prefix.parent)
    assert "nlohmann" in (documents / "THIRD-PARTY-NOTICES").read_text() and (documents / "LICENSE").exists()
    assert list(prefix.glob("share/man/man1/ckpt-shrink.1*"))


def test_toolkit(tmp_path):
    check_toolkit(unpacked("ckpt-toolkit-*.tar.gz", tmp_path), on_its_own)


def test_full(tmp_path):
    prefix = unpacked("ckpt-[0-9]*.tar.gz", tmp_path)
    check_toolkit(prefix, on_its_own)
    samples, ckpt = prefix / "share/doc/ckpt/samples", prefix / "bin/ckpt"
    assert "BLEU" in on_its_own(samples / "translation/run.sh", ckpt, "translation", cwd=tmp_path)
    on_its_own(ckpt, "gui", samples / "finetuned.pt", "--screenshot", "window.png", cwd=tmp_path)
    assert (tmp_path / "window.png").stat().st_size > 20_000


def test_deb(tmp_path):
    package = newest("ckpt_*.deb")
    assert "libhdf5" in succeed("dpkg-deb", "--field", package, "Depends")
    succeed("dpkg-deb", "--extract", package, tmp_path)
    check_toolkit(tmp_path / "usr", succeed)
    check_sample(tmp_path / "installed", f"-DCMAKE_PREFIX_PATH={tmp_path}/usr")
    from_git = [
        f"-DCKPT_URL=file://{ROOT}",
        "-DFETCHCONTENT_TRY_FIND_PACKAGE_MODE=NEVER",
    ]
    check_sample(tmp_path / "fetched", *from_git)
