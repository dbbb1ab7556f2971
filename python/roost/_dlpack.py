"""Arrays that come from and go to other libraries through DLPack, with no copy."""

import re
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from roost import _native
from roost._error import Error

HostOrGpu: TypeAlias = NDArray[Any] | _native.GpuArray

_CPU, _CUDA = 1, 2
_LEGACY_DEFAULT_STREAM = 1
_DEVICE = re.compile(r"(cpu|cuda)(?::([0-9]{1,9}))?")


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


def _device_type(value: Any) -> int:
    try:
        return int(value.__dlpack_device__()[0])
    except (AttributeError, BufferError, TypeError):
        return _CPU


def needs_dlpack(value: object) -> bool:
    """Where NumPy can read an array, it knows more layouts and types than DLPack."""
    if not hasattr(value, "__dlpack__"):
        return False
    return not hasattr(value, "__array__") or _device_type(value) != _CPU


def from_dlpack(value: Any) -> HostOrGpu:
    """The memory of `value`, once the work that its producer has queued on it is complete."""
    stream = {"stream": _LEGACY_DEFAULT_STREAM} if _device_type(value) == _CUDA else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # The producer predates versions.
        capsule = value.__dlpack__(**stream)
    if type(capsule).__name__ != "PyCapsule":
        raise TypeError(f"__dlpack__ returned {type(capsule).__name__}, not a capsule")
    try:
        return _native.import_array(capsule)
    except TypeError:
        raise ValueError("the capsule from __dlpack__ holds no array, or was used before") from None


def gpu_number(device: object) -> int | None:
    """Of "cuda:1", "cuda" or a `torch.device`; `None` for the CPU."""
    found = _DEVICE.fullmatch(str(device))
    if found is None:
        raise Error("invalid", f'device is {device!r}, but must be "cpu" or such as "cuda:0"')
    return int(found[2] or 0) if found[1] == "cuda" else None


class DeviceArray:
    """A tensor from `get(device=...)`, for the `from_dlpack` of PyTorch, CuPy, JAX or NumPy.

    Its memory is the caller's alone, and lasts as long as this or any array made from it.
    """

    __slots__ = ("_values",)

    def __init__(self, values: HostOrGpu) -> None:
        self._values = values

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._values.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._values.dtype)

    @property
    def device(self) -> str:
        kind, number = self.__dlpack_device__()
        return "cpu" if kind == _CPU else f"cuda:{number}"

    def __dlpack_device__(self) -> tuple[int, int]:
        return _native.export_array(self._values).__dlpack_device__()

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The values are complete, so any `stream` may read them at once."""
        values = self._values
        if isinstance(values, _native.GpuArray) and dl_device == (_CPU, 0) and copy is not False:
            values = values.to_host()
        elif copy:
            values = values.copy()
        return _native.export_array(values).__dlpack__(max_version=max_version, dl_device=dl_device)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if not isinstance(self._values, _native.GpuArray):
            values = self._values
            return np.asarray(values, dtype) if copy is None else np.array(values, dtype, copy=copy)
        if copy is False:
            raise ValueError("an array on a GPU reaches NumPy only as a copy")
        return np.asarray(self._values.to_host(), dtype)

    def __repr__(self) -> str:
        return f"<roost.DeviceArray {self.dtype} {list(self.shape)} on {self.device}>"
