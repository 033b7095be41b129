"""Write Inlet plugins in Python: in `plugin.py`, derive a class `Plugin` from `inlet.Plugin`."""

from contextlib import suppress as _suppress

from . import log
from ._batch import Batch, Edit, Kind
from ._columns import Buffers
from ._errors import Error
from ._functions import function
from ._plugin import Options, Plugin
from ._rows import Image, Row, RowView
from ._shape import Shape
from ._tables import Column, DataType, Table, TypeKind
from ._times import OutOfRange

# A sink has no state, and its errors say by themselves whether a retry may help.
with _suppress(ImportError):
    from . import state
    from ._retry import retry_may_help

__all__ = [
    "Batch",
    "Buffers",
    "Column",
    "DataType",
    "Edit",
    "Error",
    "Image",
    "Kind",
    "Options",
    "OutOfRange",
    "Plugin",
    "Row",
    "RowView",
    "Shape",
    "Table",
    "TypeKind",
    "function",
    "log",
    "retry_may_help",
    "state",
]
