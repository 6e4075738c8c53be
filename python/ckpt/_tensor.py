from dataclasses import dataclass, replace
from math import prod
from numbers import Number
from typing import Any

from . import _core
from ._errors import Error
from ._text import printable

_CPU = (1, 0)  # as DLPack numbers devices


@dataclass(eq=False, repr=False, slots=True)
class Tensor:
    """A tensor whose values stay in its file until `from_dlpack` or `numpy.asarray` takes them.

    Arrays of one storage share their memory, as those of `torch.load` do. It is freed with the last of them,
    and writing to it never changes the file.
    """

    _view: _core.View
    dtype: str
    """PyTorch's name, such as `bfloat16`, or that of a packed type, such as `Q4_K`."""
    shape: tuple[int, ...]
    device: str = "cpu"
    """Where it was saved from. Its values always arrive on the CPU."""
    requires_grad: bool = False
    quantizer: Any = None
    """Of PyTorch's quantized tensors: the scheme, the scale, the zero point, and any axis."""
    subclass: Any = None
    attributes: Any = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self._view.nbytes

    def astype(self, dtype: str) -> "Tensor":
        """The values in another floating type, such as `float32`, rounded as PyTorch does. It is lazy too."""
        return replace(self, _view=self._numbers().cast(dtype), dtype=dtype)

    def bits(self) -> "Tensor":
        """The stored bits as integers: the codes of a quantized tensor, or the bytes of a packed one."""
        view = self._view.bits()
        return Tensor(view, view.dtype, view.shape, self.device)

    def tobytes(self) -> bytes:
        """The stored values, row-major and little-endian."""
        return memoryview((self._view if self.dtype == "complex128" else self._view.bits()).array()).tobytes()

    def numpy(self) -> Any:
        return self.__array__()

    def item(self) -> Any:
        """The value of a tensor that has one, as Python's number."""
        if prod(self.shape) != 1:
            raise ValueError(f"{self!r} is not one number; read it with .numpy() or from_dlpack")
        return (self.astype("float64") if "float" in self.dtype else self).numpy().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Tensor):
            return self.item() == other.item()
        return self.item() == other if isinstance(other, Number) else NotImplemented

    __hash__ = object.__hash__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy

        view = self._numbers().copy() if copy else self._numbers()
        if not self.dtype.startswith(("bfloat", "float8", "float4", "complex32")):
            return numpy.asarray(memoryview(view.array()), dtype)
        if self.dtype in numpy.sctypeDict:  # ml_dtypes has added it
            return numpy.asarray(numpy.asarray(memoryview(view.bits().array())).view(self.dtype), dtype)
        if dtype is None:
            raise TypeError(f"NumPy has no {self.dtype}; use .astype('float32'), or import ml_dtypes first")
        return numpy.asarray(self.astype("float32"), dtype)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device not in (None, _CPU):
            raise BufferError("a ckpt.Tensor is read onto the CPU; move it from there")
        view = self._numbers().copy() if copy else self._numbers()
        return view.array().__dlpack__(max_version=max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU

    def __repr__(self) -> str:
        return printable(f"<ckpt.Tensor {self.dtype} {list(self.shape)}>")

    def _numbers(self) -> _core.View:
        if self.dtype != self._view.dtype or self.dtype.startswith(("qint", "quint", "bits")):
            raise Error(f"a {self.dtype} tensor holds codes, not numbers", "its .bits() has them as stored")
        return self._view
