"""These tests import the package that the build leaves beside bin/, and the toolkit's test helpers."""

import os
import sys
from pathlib import Path

from outside_project import ROOT

PACKAGES = Path(os.environ.get("CKPT_BIN", ROOT / "build/bin")).parent / "python"
sys.path[:0] = [str(PACKAGES), str(ROOT / "tests/interop/toolkit")]
