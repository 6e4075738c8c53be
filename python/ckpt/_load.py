import os
import warnings
from collections.abc import Callable
from typing import Any

from . import _core
from ._errors import CheckpointWarning
from ._program import AnyPath
from ._tensor import Tensor
from ._text import printable


def load(path: AnyPath, *, plain: bool = False, tensors: Callable[[Tensor], Any] | None = None) -> Any:
    """Open a checkpoint of any format as dicts, lists, inert `Object`s and lazy `Tensor`s.

    Nothing that the file names is imported or called. Of a model's folder, it gives the main weights.

    plain: Turn Namespaces, OmegaConf trees and their like into dicts, and paths into strings.
    tensors: Put what this returns in each tensor's place, as with `torch.from_dlpack`.
    """
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("embedded null byte")
    checkpoint, remarks = _core.load(name, plain, tensors)
    for remark in remarks:
        warnings.warn(printable(remark), CheckpointWarning, stacklevel=2)
    return checkpoint
