"""Inspect, compare, shrink, convert and safely load model checkpoints.

Each command of the `ckpt` program is a function here, with its flags as keywords. It returns the command's
JSON report as a dict. `load` opens a checkpoint without running any code from it.
"""

from . import _core
from ._commands import *  # noqa: F403
from ._errors import CheckpointWarning as CheckpointWarning
from ._errors import Error as Error
from ._load import load as load
from ._report import Report as Report
from ._tensor import Tensor as Tensor
from ._values import Global as Global
from ._values import Object as Object

__version__: str = _core.version
