"""Turns what callers pass into arrays that a request can borrow, without changing a value."""

import os
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set, ValuesView
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from roost._dlpack import HostOrGpu, SupportsDLPack, from_dlpack, needs_dlpack
from roost._error import Error, wrong_type
from roost._native import GpuArray, borrowable

Array: TypeAlias = NDArray[Any]
Values: TypeAlias = ArrayLike | SupportsDLPack
Ids: TypeAlias = Values | Iterable[int]
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_Converted = TypeVar("_Converted")

_PYTHON_NUMBERS = frozenset({bool, int, float})
_EXACT_IN_FLOAT64 = 2**53


def to_array(value: object, what: str) -> Array:
    """`value` as contiguous, aligned numbers in native byte order. `what` names it in errors."""
    return value if borrowable(value) else _on_host(to_host_or_gpu(value, what))


def to_typed(value: object, what: str) -> Array:
    """As `to_array`, but Python's floats become float32, as they do in TensorFlow and PyTorch."""
    array = to_array(value, what)
    if array.dtype != np.float64 or not isinstance(value, float | list | tuple):
        return array
    with np.errstate(over="raise"):
        return converting(array.astype, np.float32, what)


def to_host_or_gpu(value: object, what: str) -> HostOrGpu:
    """As `to_array`, but a GPU's array stays there."""
    return converting(lambda given: _to_numbers(given, what), value, what)


def to_path(value: object) -> object:
    """The bytes of a path. The binding refuses anything else, and names the argument."""
    try:
        return os.fsencode(value) if isinstance(value, str | os.PathLike) else value
    except (TypeError, UnicodeError) as error:
        raise Error("invalid", f"{value!r} is no path: {error}") from None


def to_ids(value: object) -> Array:
    if borrowable(value):
        ids = value
    else:
        unordered = type(value) is not list and isinstance(value, Set | ValuesView | Iterator)
        ids = to_array(list(value) if unordered else value, "ids")  # type: ignore[call-overload]
    if ids.dtype.kind == "b":
        raise Error("invalid", "ids must be integers, not booleans; to use a mask, pass ids[mask]")
    return ids if ids.ndim else ids.reshape(1)


def to_columns(columns: dict[str, Any], rows: int) -> dict[str, Array | list[Any]]:
    """Replaces the values of each column, in place, with numbers or a list of strings."""
    for name, values in columns.items():
        if not borrowable(values):
            columns[name] = _to_column(values, f"column {name!r}", rows)
    return columns


def to_scalar(value: object) -> object:
    """The Python number in a NumPy scalar, or in an array or tensor of no axes."""
    if isinstance(value, int | float | str) or getattr(value, "ndim", None) != 0:
        return value
    return to_array(value, "the value that a column is compared with").item()


def to_list(value: Any, what: str, most: int | None = None) -> list[Any]:
    """The items of a collection, or the first `most` of them. A lone string is one item."""
    if isinstance(value, str):
        return [value]
    try:
        return list(islice(value, most))
    except TypeError:
        raise wrong_type(what, "a list", value) from None


def to_type_name(dtype: DTypeLike, what: str) -> str:
    """Roost's name for a type name, a NumPy type or a Python type."""
    try:
        known = None if dtype is None else np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        known = None
    if known is not None:
        return "string" if known.kind in "UT" else known.name
    if isinstance(dtype, str):
        return dtype  # "string", or a mistake, for which the binding lists the choices.
    if is_torch(dtype, "dtype"):
        return str(dtype).removeprefix("torch.")
    raise wrong_type(what, "a type or the name of one", dtype)


def _on_host(array: HostOrGpu) -> Array:
    return array.to_host() if isinstance(array, GpuArray) else array


def converting(convert: Callable[[Any], _Converted], value: object, what: str) -> _Converted:
    """`convert(value)`, with other libraries' complaints raised as Roost's."""
    try:
        return convert(value)
    except MemoryError as error:
        raise Error("exhausted", f"the host cannot hold a copy of {what}") from error
    except RecursionError:
        raise Error("invalid", f"{what}: the lists are nested too deeply") from None
    except (TypeError, ValueError, ArithmeticError, RuntimeError, BufferError) as error:
        raise Error("invalid", f"{what}: {error}") from error


def is_torch(value: object, class_name: str) -> bool:
    # Whoever holds one of torch's objects has imported it.
    return isinstance(value, getattr(sys.modules.get("torch"), class_name, ()))


def _to_column(values: Any, what: str, rows: int) -> Array | list[Any]:
    if getattr(getattr(values, "dtype", None), "kind", None) in ("U", "T", "O"):
        items = values.tolist()
        if isinstance(items, str) or _starts_with_text(items):
            values = items
        elif items == []:
            return []
    if isinstance(values, str):
        return [values]
    if isinstance(values, bytes | Set | Iterator):
        raise wrong_type(what, "a number, a str, or a list or array of them", values)
    if not _starts_with_text(values):
        return to_array(values, what)
    # The node would let a list of one string stand for every row.
    if len(values) == 1 and rows != 1:
        raise Error("invalid", f"{what} has 1 value for {rows} ids")
    return list(values)


def _starts_with_text(values: object) -> bool:
    return isinstance(values, Sequence) and len(values) > 0 and isinstance(values[0], str)


def _to_numbers(value: object, what: str) -> HostOrGpu:
    array: HostOrGpu
    if isinstance(value, list | tuple | deque):
        array = _from_items(value, what)
    elif isinstance(value, range):
        array = _from_range(value, what)
    elif isinstance(value, int):
        array = _from_items([value], what).reshape(())
    elif is_torch(value, "Tensor"):
        array = _from_torch(value)
    elif hasattr(value, "mask") and np.ma.is_masked(value):
        raise Error("invalid", f"{what}: some values are masked; fill or drop them")
    elif needs_dlpack(value):
        array = from_dlpack(value)
    else:
        array = np.asarray(value)
    if isinstance(array, GpuArray) or borrowable(array):
        return array

    if array.dtype.kind not in "biuf" and array.dtype.type is not ml_dtypes.bfloat16:
        if isinstance(value, np.ndarray | np.generic) or array.ndim > 0:
            raise _not_numbers(what, array)
        raise wrong_type(what, "numbers", value)
    copy = np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    if not borrowable(copy):
        raise _not_numbers(what, array)
    return copy


def _not_numbers(what: str, array: Array) -> Error:
    expected = "bool, integers, float16, bfloat16, float32 or float64"
    return Error("invalid", f"{what} must hold {expected}, not {array.dtype}")


def _from_torch(tensor: Any) -> HostOrGpu:
    torch = sys.modules["torch"]
    if tensor.is_cuda:
        with torch.cuda.device(tensor.device):  # It exports only from the current device.
            return from_dlpack(tensor.detach().resolve_neg().contiguous())
    if tensor.dtype == torch.bfloat16:
        return from_dlpack(tensor.detach().resolve_neg().cpu())
    return np.asarray(tensor.numpy(force=True))


def _from_range(values: range, what: str) -> Array:
    # `arange` works out its length in floating point.
    if max(abs(values.start), abs(values.stop), abs(values.step)) < _EXACT_IN_FLOAT64 // 4:
        return np.arange(values.start, values.stop, values.step)
    return _from_items(list(values), what)


def _from_items(items: Collection[Any], what: str) -> Array:
    types = set(map(type, items))
    if not types <= _PYTHON_NUMBERS and not all(issubclass(t, np.number) for t in types):
        items = [
            item if type(item) in _PYTHON_NUMBERS else _on_host(_to_numbers(item, what))
            for item in items
        ]
        shapes = sorted({getattr(item, "shape", ()) for item in items})
        if len(shapes) > 1:
            raise Error("invalid", f"{what}: ragged items, of shapes {shapes[0]} and {shapes[-1]}")
    array = np.array(items)
    if array.dtype.kind in "biu" or types <= {float, np.float64} or array.size == 0:
        return array
    if array.dtype.kind == "O" or array.dtype == np.float64:
        return _keep_integers(items, array, what)
    return array


def _keep_integers(items: Collection[Any], array: Array, what: str) -> Array:
    """NumPy falls back on float64 or on objects for integers that share no type with the rest."""
    parts = (np.asarray(item) for item in items)
    integers = [part for part in parts if part.dtype.kind in "biuO"]
    values = [value for part in integers for value in part.ravel().tolist()]
    low, high = min(values, default=0), max(values, default=0)
    if low < -(2**63) or high >= 2**64:
        raise Error("invalid", f"{what}: an integer does not fit in 64 bits")
    if len(integers) == len(items):
        if low < 0 and high >= 2**63:
            raise Error("invalid", f"{what}: no integer type holds both {low} and {high}")
        return np.array(values, np.int64 if high < 2**63 else np.uint64).reshape(array.shape)
    for value in values:
        if float(value) != value:
            raise Error("invalid", f"{what}: {value} is among floats, and no float holds it")
    return array
