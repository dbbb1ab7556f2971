"""Tensors, tables and graphs that stay on their device, with exact search.

`open` starts a node in this process, and `connect` reaches a running one.
"""

from roost._aio import AsyncClient, AsyncRing, AsyncStream, AsyncTable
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
    NodeInfo,
    Nodes,
    NodeStats,
    PerQuery,
    PortInfo,
    QueryHits,
    RolledBuffer,
    Rows,
    Stats,
    Step,
)
from roost._ring import Ring
from roost._sparse import Sparse
from roost._stream import Stream
from roost._table import Table
from roost._tensorflow import from_tensorflow

__all__ = [
    "AsyncClient",
    "AsyncRing",
    "AsyncStream",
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
    "NodeInfo",
    "NodeStats",
    "Nodes",
    "PerQuery",
    "PortInfo",
    "QueryHits",
    "Ring",
    "RolledBuffer",
    "Rows",
    "Sparse",
    "Stats",
    "Step",
    "Stream",
    "Table",
    "__version__",
    "connect",
    "from_tensorflow",
    "open",
    "operators",
]
