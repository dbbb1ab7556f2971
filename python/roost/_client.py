"""The handle through which a program uses a node, embedded or remote."""

import builtins
import os
from collections.abc import Iterable, Mapping
from typing import Literal, Self

from numpy.typing import ArrayLike, DTypeLike

from roost import _native
from roost._error import Error, wrong_type
from roost._results import Info, Stats
from roost._table import Table
from roost._values import Array, to_array, to_list, to_type_name


class Client:
    """A node, from `roost.open` or `roost.connect`. Threads may share it.

    Every failure raises `roost.Error`. An array must stay unchanged during the call that takes it.
    """

    __slots__ = ("__weakref__", "_connection")

    def __init__(self, connection: _native.Connection) -> None:
        self._connection = connection

    def put(
        self,
        name: str,
        array: ArrayLike,
        *,
        place: Literal["cached", "device", "host"] = "cached",
        device: str | None = None,
        if_version: int | None = None,
    ) -> int:
        """Stores a copy of `array`, and returns its version.

        With `if_version` it writes only if that is the current version; 0 means a free name.
        """
        array = to_array(array, "the tensor")
        return self._connection.call(_native.put(name, array, place, device, if_version))

    def get(self, name: str) -> Array:
        """A copy of a tensor, with the shape and type that it was stored with."""
        return self._connection.call(_native.get(name))

    def info(self, name: str) -> Info:
        """The type, shape and place of a tensor or table."""
        return Info(self._connection.call(_native.info(name)))

    def list(self, prefix: str = "") -> builtins.list[str]:
        """The names that start with `prefix`, in order."""
        return self._connection.call(_native.names(prefix))

    def delete(self, name: str) -> None:
        """Deletes a tensor or a whole table."""
        self._connection.call(_native.delete(name))

    def stats(self) -> Stats:
        """Counts of the node's requests, and of each device's memory and transfers."""
        return self._connection.call(_native.stats())

    def create_table(
        self,
        name: str,
        dim: int,
        metric: Literal["l2", "cosine", "dot"] = "l2",
        columns: Mapping[str, DTypeLike] | None = None,
        *,
        dtype: DTypeLike = "float32",
        shards: int = 1,
        exist_ok: bool = False,
    ) -> Table:
        """Creates a table of `dim`-wide vectors of `dtype`, which is float32 or float16.

        `columns` maps names to types. With `exist_ok`, a table of the same definition will do.
        """
        if not isinstance(columns, Mapping | None):
            raise wrong_type("columns", "a dict of names and types", columns)
        types = {
            column: to_type_name(given, f"the type of column {column!r}")
            for column, given in (columns or {}).items()
        }
        dtype = to_type_name(dtype, "dtype")
        self._connection.call(
            _native.create_table(name, dim, metric, types, dtype, shards, bool(exist_ok))
        )
        return Table(self._connection, name)

    def table(self, name: str) -> Table:
        """An existing table."""
        table = Table(self._connection, name)
        table.info()
        return table

    def close(self) -> None:
        """Stops an embedded node, or leaves a remote one. Later calls are `unavailable`."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open(
    data: str | os.PathLike[str],
    *,
    devices: Iterable[str] | None = None,
    device_memory: int | None = None,
) -> Client:
    """Starts a node in this process. `data` must be ":memory:"; a folder is `unsupported`.

    `devices` is such as ["cuda:0"] or ["cpu:0", "cpu:1"]: by default every GPU, else the CPU.
    `device_memory` is the most bytes to take on each.
    """
    names = [] if devices is None else to_list(devices, "devices")
    if devices is not None and not names:
        raise Error("invalid", "devices is empty; leave it out for every GPU, else the CPU")
    folder = os.fspath(data) if isinstance(data, os.PathLike) else data
    return Client(_native.open(folder, names, device_memory))


def connect(address: str | None = None) -> Client:
    """Connects to "unix:PATH", by default to this user's local node."""
    return Client(_native.connect("" if address is None else address))
