"""Tensors, tables and graphs that stay on their device, with exact search.

`open` starts a node in this process, and `connect` reaches a running one.
"""

from roost._aio import AsyncClient, AsyncTable
from roost._client import Client, connect, open
from roost._condition import Column, Condition
from roost._dlpack import DeviceArray
from roost._error import Error, ErrorKind
from roost._graph import Graph, GraphValue, operators
from roost._inputs import Key
from roost._native import __version__
from roost._results import (
    DeviceStats,
    Explanation,
    FieldInfo,
    GraphStats,
    Hits,
    Info,
    PerQuery,
    PortInfo,
    QueryHits,
    Rows,
    Stats,
    Step,
)
from roost._sparse import Sparse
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
    "Explanation",
    "FieldInfo",
    "Graph",
    "GraphStats",
    "GraphValue",
    "Hits",
    "Info",
    "Key",
    "PerQuery",
    "PortInfo",
    "QueryHits",
    "Rows",
    "Sparse",
    "Stats",
    "Step",
    "Table",
    "__version__",
    "connect",
    "open",
    "operators",
]
