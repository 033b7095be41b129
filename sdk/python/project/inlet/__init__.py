"""Write Inlet plugins in Python: in `plugin.py`, derive a class `Plugin` from `inlet.Plugin`."""

from . import log, state
from ._batch import Batch, Edit, Kind
from ._columns import Buffers
from ._errors import Error
from ._functions import function
from ._plugin import Options, Plugin
from ._rows import Image, Row
from ._shape import Shape
from ._tables import Column, DataType, Table, TypeKind
from ._times import OutOfRange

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
    "Shape",
    "Table",
    "TypeKind",
    "function",
    "log",
    "state",
]
