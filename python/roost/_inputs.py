"""What can be stored or given to a run, turned into the plain forms that the binding reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from roost._dlpack import HostOrGpu
from roost._error import wrong_type
from roost._native import borrowable
from roost._sparse import SparseValues, Triple, to_triple
from roost._values import Values, to_host_or_gpu


@dataclass(frozen=True, slots=True)
class Key:
    """A stored object, or one `field` of a tuple or column of a table, as the input of a run."""

    name: str
    field: str | None = None

    def __getitem__(self, field: str) -> "Key":
        if self.field is not None or not isinstance(field, str):
            raise wrong_type("what follows a key", "the name of one field", field)
        return Key(self.name, field)


Storable: TypeAlias = Values | SparseValues | Mapping[str, Values]
Inputs: TypeAlias = Mapping[str, Storable | Key]
Stored: TypeAlias = HostOrGpu | dict[str, HostOrGpu] | Triple
Arguments: TypeAlias = dict[str, Stored | tuple[Stored] | tuple[str, str | None]]


def to_stored(value: object, what: str = "the tensor") -> Stored:
    """An array, which stays on its GPU; the fields of a tuple; or the parts of a sparse tensor."""
    if borrowable(value):
        return value
    # SciPy's `dok_array` is a dict too.
    if (triple := to_triple(value, what)) is not None:
        return triple
    if not isinstance(value, Mapping):
        return to_host_or_gpu(value, what)
    return {
        name: field if borrowable(field) else to_host_or_gpu(field, f"field {name!r}")
        for name, field in value.items()
    }


def to_arguments(inputs: object, what: str = "inputs") -> Arguments:
    arguments: Arguments = {}
    for name, value in to_dict(inputs, what, "a dict of names and values").items():
        if borrowable(value):
            arguments[name] = value
        elif isinstance(value, Key):
            arguments[name] = value.name, value.field
        elif type(value) in (list, tuple, range, bool, int, float):
            arguments[name] = (to_stored(value, f"input {name!r}"),)
        else:
            arguments[name] = to_stored(value, f"input {name!r}")
    return arguments


def to_dict(value: object, what: str, expected: str) -> dict[Any, Any]:
    """Of any mapping, or of `None`."""
    if type(value) is dict:
        return value
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise wrong_type(what, expected, value)
    return dict(value)
