"""Tensors and tables that stay on their device, with exact search.

`open` starts a node in this process, and `connect` reaches a running one.
"""

from roost._aio import AsyncClient, AsyncTable
from roost._client import Client, connect, open
from roost._condition import Column, Condition
from roost._dlpack import DeviceArray
from roost._error import Error, ErrorKind
from roost._native import __version__
from roost._results import DeviceStats, FieldInfo, Hits, Info, PerQuery, QueryHits, Rows, Stats
from roost._table import Table

__all__ = [
    "AsyncClient",
    "AsyncTable",
    "Client",
    "Column",
    "Condition",
    "DeviceArray",
    "DeviceStats",
    "Error",
    "ErrorKind",
    "FieldInfo",
    "Hits",
    "Info",
    "PerQuery",
    "QueryHits",
    "Rows",
    "Stats",
    "Table",
    "__version__",
    "connect",
    "open",
]
