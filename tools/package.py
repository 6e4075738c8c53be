"""Make a package from a finished build, in build/packages. `./dev package` builds and then runs this."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OUT = ROOT / "build" / "packages"

# What the programs load by name as they run, which no list of needed libraries shows.
LOADED_LATER = [
    *(
        f"lib/libmkl_{vml}{kind}.so.*"
        for vml in ("", "vml_")
        for kind in ("def", "cmpt", "mc3", "avx2", "avx512")
    ),
    *(f"lib/qt6/plugins/platforms/libq{name}.so" for name in ("offscreen", "wayland", "xcb")),
    *(
        f"lib/qt6/plugins/{name}/*.so"
        for name in ("iconengines", "wayland-shell-integration", "wayland-decoration-client")
    ),
    "lib/qt6/plugins/imageformats/libqsvg.so",
]
# Compiled into the programs, and so never among their needed libraries.
HEADER_ONLY = {
    "conda": ["cli11", "nlohmann_json", "utfcpp"],
    "debian": ["libcli11-dev", "nlohmann-json3-dev", "libhwy-dev", "libfmt-dev", "libutfcpp-dev"],
}

# conda-forge's libraries look for their data in the environment that they were installed into.
GUI_LAUNCHER = """#!/bin/sh
root=$(dirname "$(dirname "$(readlink -f "$0")")")
export QT_PLUGIN_PATH="$root/lib/qt6/plugins"
export FONTCONFIG_PATH="${FONTCONFIG_PATH:-/etc/fonts}"
export XKB_CONFIG_ROOT="${XKB_CONFIG_ROOT:-/usr/share/X11/xkb}"
export XLOCALEDIR="${XLOCALEDIR:-/usr/share/X11/locale}"
exec "$root/libexec/ckpt-gui" "$@"
"""


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def install(build: Path, prefix: Path, *components: str) -> None:
    for component in components:
        output_of("cmake", "--install", build, "--prefix", prefix, "--component", component, "--strip")


def version_of(prefix: Path) -> str:
    return output_of(prefix / "bin/ckpt", "--version").split()[1]


def libraries_of(files: Iterable[Path], environment: Path) -> set[Path]:
    listing = output_of("ldd", *files)
    if missing := set(re.findall(r"(\S+) => not found", listing)):
        raise SystemExit(f"package: cannot find {', '.join(sorted(missing))}")
    paths = (Path(os.path.normpath(path)) for path in re.findall(r" => (.+) \(0x", listing))
    return {path for path in paths if path.is_relative_to(environment)}


def loaded_on_need(build: Path) -> set[Path]:
    """The libraries that the toolkit loads only for the files that need them."""
    return set(map(Path, (build / "loaded-on-need.txt").read_text().splitlines()))


def copy_with_links(source: Path, environment: Path, prefix: Path) -> Path:
    """Two names of one library must stay one file, or it would be loaded twice. Returns its real path."""
    real = source.resolve().relative_to(environment)
    name = prefix / source.relative_to(environment)
    for path in (name, prefix / real):
        path.parent.mkdir(parents=True, exist_ok=True)
    if not (prefix / real).exists():
        shutil.copy(source, prefix / real)
    if not name.exists():
        name.symlink_to(os.path.relpath(prefix / real, name.parent))
    return real


def conda_notices(files: set[Path], environment: Path, folder: Path) -> None:
    lines = [
        "This archive holds parts of these conda-forge packages. Their licences are in third-party/.",
        "The source of each is named in its recipe, the conda-forge feedstock of that name.",
        "",
    ]
    unclaimed = set(map(str, files))
    for record in sorted(environment.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if unclaimed.isdisjoint(package["files"]) and package["name"] not in HEADER_ONLY["conda"]:
            continue
        unclaimed -= set(package["files"])
        lines.append(f"{package['name']} {package['version']}: {package['license']}")
        texts = Path(package["extracted_package_dir"]) / "info/licenses"
        installed = [environment / name for name in package["files"] if name.startswith("share/licenses/")]
        if installed and not texts.is_dir():  # as with GCC's libraries
            texts = installed[0].parent
        if texts.is_dir():
            shutil.copytree(texts, folder / "third-party" / package["name"])
        elif (system_copy := Path("/usr/share/doc", package["name"], "copyright")).exists():  # FreeType
            shutil.copy(system_copy, folder / "third-party" / f"{package['name']}.txt")
        else:
            print(f"package: {package['name']} brings no licence text; the notices name its licence")
    if unclaimed:
        raise SystemExit(f"package: no licence is known for {', '.join(sorted(unclaimed))}")
    (folder / "THIRD-PARTY-NOTICES").write_text("\n".join(lines) + "\n")


def debian_notices(packages: Iterable[str]) -> str:
    return "\n".join(
        f"== {name}\n{Path('/usr/share/doc', name, 'copyright').read_text()}" for name in packages
    )


def look_in_own_folder(program: Path, script: Path) -> None:
    script.write_text(f"file(RPATH_SET FILE [[{program}]] NEW_RPATH [[$ORIGIN/../lib]])")
    output_of("cmake", "-P", script)


def make_archive(kind: str, stage: Path) -> Path:
    environment, prefix, is_full = Path(os.environ["CKPT_ENV"]), stage / "prefix", kind == "full"
    install(ROOT / "build", prefix, "toolkit", *(["gui", "trainer"] if is_full else []))
    name = f"ckpt{'' if is_full else '-toolkit'}-{version_of(prefix)}-linux-{platform.machine()}"
    programs = sorted((prefix / "bin").iterdir())
    extras = {path for pattern in LOADED_LATER for path in environment.glob(pattern)} if is_full else set()
    extras |= loaded_on_need(ROOT / "build")
    libraries = extras | libraries_of([*programs, *extras], environment)
    copied = {copy_with_links(library, environment, prefix) for library in libraries}
    conda_notices(copied, environment, prefix / "share/doc/ckpt")
    for program in programs:
        look_in_own_folder(program, stage / "rpath.cmake")
    if is_full:
        (prefix / "libexec").mkdir(exist_ok=True)
        (prefix / "bin/ckpt-gui").rename(prefix / "libexec/ckpt-gui")
        (prefix / "bin/ckpt-gui").write_text(GUI_LAUNCHER)
        (prefix / "bin/ckpt-gui").chmod(0o755)
    prefix.rename(stage / name)
    archive = OUT / f"{name}.tar.gz"
    compressor = "gzip -1" if is_full else "gzip"  # a gigabyte of LibTorch and MKL
    output_of(
        "tar", "-c", "-I", compressor, "--owner=0", "--group=0", "--sort=name", "-f", archive, name, cwd=stage
    )
    return archive


def make_deb(stage: Path) -> Path:
    """From the build against the system's own libraries, which the package then depends on."""
    tree = stage / "debian/ckpt"
    install(ROOT / "build/deb", tree / "usr", "toolkit", "development")
    share = tree / "usr/share"
    (share / "zsh/site-functions").rename(share / "zsh/vendor-completions")
    output_of("gzip", "-9n", *(share / "man/man1").iterdir())
    shutil.copy(ROOT / "LICENSE", share / "doc/ckpt/copyright")
    (share / "doc/ckpt/THIRD-PARTY-NOTICES").write_text(
        "Code from these packages' headers is compiled into ckpt.\n\n" + debian_notices(HEADER_ONLY["debian"])
    )

    (stage / "debian/control").write_text("Source: ckpt\n")
    (tree / "DEBIAN").mkdir()
    depends = (
        output_of("dpkg-shlibdeps", "-O", tree / "usr/bin/ckpt", cwd=stage)
        .strip()
        .removeprefix("shlibs:Depends=")
    )
    for library in sorted(loaded_on_need(ROOT / "build/deb")):
        depends += ", " + output_of("dpkg", "--search", library.resolve()).split(":")[0]
    development = [
        name
        for name in (ROOT / "environments/debian.txt").read_text().split()
        if name.endswith("-dev") and not re.search("archive|cli11|curl|gtest|hdf5|pcre2|ssl|zstd", name)
    ]
    fields = {
        "Package": "ckpt",
        "Version": version_of(tree / "usr"),
        "Architecture": output_of("dpkg", "--print-architecture").strip(),
        "Maintainer": "The ckpt authors",
        "Section": "science",
        "Priority": "optional",
        "Installed-Size": output_of("du", "-sk", tree).split()[0],
        "Depends": depends,
        "Suggests": ", ".join(development),
        "Description": "inspect, compare, shrink and convert model checkpoints\n"
        " The toolkit, with its C++ libraries. The suggested packages are for linking those.",
    }
    (tree / "DEBIAN/control").write_text("".join(f"{key}: {value}\n" for key, value in fields.items()))
    package = OUT / f"ckpt_{fields['Version']}_{fields['Architecture']}.deb"
    output_of("dpkg-deb", "--root-owner-group", "--build", tree, package)
    return package


def add_wheel_notices(information: Path) -> None:
    """For the libraries that auditwheel has bundled, which it lists by their Debian packages."""
    parts = json.loads((information / "sboms/auditwheel.cdx.json").read_text())["components"]
    bundled = {part["name"]: part["version"] for part in parts if part["purl"].startswith("pkg:deb/")}
    notices = debian_notices([*sorted(bundled), *HEADER_ONLY["debian"]])
    (information / "licenses/THIRD-PARTY-NOTICES").write_text(
        "ckpt.libs has libraries of these packages. `apt-get source NAME=VERSION` gets their source.\n\n"
        + "".join(f"{name}={version}\n" for name, version in sorted(bundled.items()))
        + f"\nTheir notices follow, and those of the headers that are compiled into ckpt.\n\n{notices}"
    )
    for licence in Path("/usr/share/common-licenses").iterdir():
        if re.search(rf"common-licenses/{re.escape(licence.name)}(?![\w-])", notices):
            shutil.copy(licence, information / "licenses")


def make_wheel(python: str, stage: Path) -> Path:
    """pip builds it against the system's libraries, as from a repository, and auditwheel bundles those."""
    tools = Path(os.environ["CKPT_WHEEL_TOOLS"])
    pip = (f"{tools}/pip", "--python", shutil.which(python) or python)
    output_of(*pip, "wheel", "--no-deps", "--wheel-dir", stage / "built", ROOT)
    (built,) = stage.glob("built/*")
    with_patchelf = f"PATH={tools}:{os.environ['PATH']}"
    output_of("env", with_patchelf, "auditwheel", "repair", "--wheel-dir", stage / "repaired", built)
    (wheel,) = stage.glob("repaired/*")
    output_of(tools / "wheel", "unpack", "--dest", stage / "unpacked", wheel)
    (information,) = stage.glob("unpacked/*/*.dist-info")
    add_wheel_notices(information)
    output_of(tools / "wheel", "pack", "--dest-dir", OUT, information.parent)
    return OUT / wheel.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["toolkit", "full", "deb", "wheel"])
    kind = parser.parse_args().kind
    OUT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=OUT) as stage:
        if kind == "wheel":
            package = make_wheel(os.environ.get("CKPT_WHEEL_PYTHON", "python3"), Path(stage))
        else:
            package = make_deb(Path(stage)) if kind == "deb" else make_archive(kind, Path(stage))
    print(f"{package.relative_to(ROOT)}: {package.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
