"""`./dev package` runs these on what it has made: unpacked elsewhere, with the build and its tools hidden."""

import os
import re
import shlex
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from outside_project import ROOT, check_sample, succeed
from web_server import WebServer

BUILT = ROOT / "build/wheel"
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


MAIN_JOB = """
import ckpt, importlib.util, tarfile
assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("numpy")
old, new = "samples/pretrained.pt", "samples/finetuned.pt"
assert ckpt.diff(old, new)["size"]["causes"][0]["code"] == "duplicates"
(small,) = ckpt.shrink(new, "small.pt")["outputs"]
assert small["bytes"] < ckpt.inspect(new)["file_bytes"] / 4
assert open("small.pt", "rb").read() == open("shell.pt", "rb").read()

# Each of these loads a library on need, in the program and then in this process.
ckpt.edit("small.pt", "renamed.pt", rename={"^enc(oder)": r"re\\1"})
ckpt.convert("renamed.pt", "small.h5", compress=1)
ckpt.pack("renamed.pt", "small.ckpack")
with tarfile.open("small.tar.gz", "w:gz") as archive:
    archive.add("renamed.pt")
assert ckpt.inspect("small.tar.gz")["parameters"] == ckpt.inspect(new)["parameters"]
names = ["renamed.pt", "small.h5", "small.ckpack", "small.tar.gz"]
tensors = [ckpt.load(name)["model"]["reoder.embed_tokens.weight"] for name in names]
assert len({tensor.tobytes() for tensor in tensors}) == 1
"""


def check_python(package, folder, run):
    """Installs it into a bare environment, and does the README's job from the shell and from Python."""
    environment = folder / "bare env"
    succeed(os.environ.get("CKPT_WHEEL_PYTHON", "python3"), "-m", "venv", environment)
    # pip clones into TMPDIR. With paths taken from there, the wheel's build has filled the compiler cache.
    (folder / "tmp").mkdir()
    caching = {"TMPDIR": str(folder / "tmp"), "CCACHE_BASEDIR": str(folder / "tmp")}
    succeed(environment / "bin/pip", "install", package, env=os.environ | caching)
    shutil.copytree(ROOT / "samples", folder / "samples")
    job = "ckpt diff samples/pretrained.pt samples/finetuned.pt; ckpt shrink samples/finetuned.pt -o shell.pt"
    report = run("sh", "-c", f'PATH="$0" && {job}', environment / "bin", cwd=folder)
    assert "Why the size differs" in report and "Wrote shell.pt" in report
    run(environment / "bin/python", "-c", MAIN_JOB, cwd=folder)
    return next(environment.glob("lib/*/site-packages"))


def without_system_libraries(*command, cwd, setup=""):
    """As on a bare machine: each library that the build found is an empty file."""
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make a mount namespace")
    linked = re.findall(r"/\S+/lib(?:deflate|fmt|hwy|tbb|xxhash)\.\S+", succeed("ldd", BUILT / "bin/ckpt"))
    hidden = {os.path.realpath(path) for path in linked + (BUILT / "loaded-on-need.txt").read_text().split()}
    in_order = sorted(hidden, key=lambda path: "pcre2" in path)  # mount itself needs that one
    hide = setup + "".join(f"mount --bind /dev/null {shlex.quote(path)} && " for path in in_order)
    return succeed(
        "unshare", "-rm", "sh", "-c", hide + 'exec "$@"', "sh", *command, cwd=cwd, env={"PATH": os.defpath}
    )


def check_certificates(folder):
    """The bundled libcurl trusts this system's authorities, even where Debian would not keep them."""
    openssl = (Path(sys.executable).with_name("openssl"), "req", "-x509", "-noenc", "-subj", "/CN=test")
    succeed(*openssl, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "cert", cwd=folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert", folder / "key")
    job = "import ckpt, sys; print(ckpt.inspect(sys.argv[1])['layout'], len(ckpt.load(sys.argv[1])['model']))"
    as_on_suse = "mount -t tmpfs none /etc/ssl && cp cert /etc/ssl/ca-bundle.pem && "
    with WebServer(folder, tls) as server:
        command = (folder / "bare env/bin/python", "-c", job, f"{server.url}/small.pt")
        assert without_system_libraries(*command, cwd=folder, setup=as_on_suse).startswith("fairseq ")
        with pytest.raises(AssertionError, match="certificate"):
            without_system_libraries(*command, cwd=folder)


def test_wheel(tmp_path):
    packages = check_python(newest("ckpt-*.whl"), tmp_path, without_system_libraries)
    check_certificates(tmp_path)
    notices = next(packages.glob("ckpt-*.dist-info/licenses/THIRD-PARTY-NOTICES")).read_text()
    assert "libhdf5" in notices and "nlohmann" in notices and (packages / "ckpt/py.typed").exists()


def test_wheel_from_git(tmp_path):
    check_python(
        f"git+file://{ROOT}@{succeed('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}", tmp_path, succeed
    )
