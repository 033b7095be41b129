"""Sinks: in `plugin.py`, derive a class `Plugin` from `sink.Sink`.

`wit/sink.wit` says when each call comes, and what a crash does.
"""

from ._changes import ALTERATIONS, Change, ChangeKind, ExistingColumn, ExistingTable, TableName
from ._errors import Fatal, Retry, Unsupported
from ._rows import Batch, to_json
from ._sink import Checkpoint, Delivery, Sink

__all__ = [
    "ALTERATIONS",
    "Batch",
    "Change",
    "ChangeKind",
    "Checkpoint",
    "Delivery",
    "ExistingColumn",
    "ExistingTable",
    "Fatal",
    "Retry",
    "Sink",
    "TableName",
    "Unsupported",
    "to_json",
]
