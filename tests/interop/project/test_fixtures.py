"""Every fixture has a script that makes it."""

import pytest
from outside_project import ROOT

FIXTURES = ROOT / "tests/fixtures"
FOLDERS = [path for path in sorted(FIXTURES.glob("*/*")) if path.is_dir() and path.name != "__pycache__"]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: str(folder.relative_to(FIXTURES)))
def test_a_script_makes_the_folder(folder):
    """Its own make.py, a make_NAME.py beside it, or a make.py beside it that names it."""
    own = [folder / "make.py", folder.with_name(f"make_{folder.name}.py")]
    shared = folder.with_name("make.py")
    assert any(script.exists() for script in own) or (
        shared.exists() and f'"{folder.name}"' in shared.read_text()
    )


def test_no_fixture_lies_outside_those_folders():
    loose = [*FIXTURES.glob("*"), *FIXTURES.glob("*/*")]
    assert [path for path in loose if path.is_file() and path.suffix != ".py"] == []
