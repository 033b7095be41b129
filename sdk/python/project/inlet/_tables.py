"""Tables, their columns and their types."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, cast

from wit_world.imports import types as wit

from ._errors import ColumnError

TypeKind = Literal[
    "boolean",
    "tiny-int",
    "small-int",
    "int",
    "big-int",
    "float",
    "double",
    "decimal",
    "text",
    "binary",
    "date",
    "time",
    "timestamp",
    "timestamp-ltz",
    "nested",
]


@dataclass(frozen=True)
class DataType:
    kind: TypeKind
    size: int
    """A decimal's digits, the greatest length of text or bytes, or the digits after the seconds."""
    scale: int
    name: str
    """As in Flink SQL, such as `DECIMAL(10, 2)`."""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Column:
    name: str
    type: DataType
    nullable: bool
    comment: str


@dataclass(frozen=True)
class Table:
    database: str
    name: str
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...]
    partition_keys: tuple[str, ...]
    comment: str
    options: Mapping[str, str]

    def __str__(self) -> str:
        return f"{self.database}.{self.name}"

    def __contains__(self, name: str) -> bool:
        return name in self._indexes

    def column(self, name: str) -> Column:
        return self.columns[self.index(name)]

    def index(self, name: str) -> int:
        try:
            return self._indexes[name]
        except KeyError:
            names = ", ".join(self._indexes)
            raise ColumnError(f"{self} has no column `{name}`; it has {names}") from None

    @cached_property
    def _indexes(self) -> dict[str, int]:
        return {column.name: index for index, column in enumerate(self.columns)}


def read_type(source: wit.DataType) -> DataType:
    kind = cast(TypeKind, source.kind.name.lower().replace("_", "-"))
    return DataType(kind, source.size, source.scale, source.name)


def read_table(source: wit.Table) -> Table:
    columns = tuple(
        Column(column.name, read_type(column.data_type), column.nullable, column.comment)
        for column in source.columns
    )
    return Table(
        source.database,
        source.name,
        columns,
        tuple(columns[index].name for index in source.primary_key),
        tuple(columns[index].name for index in source.partition_keys),
        source.comment,
        dict(source.options),
    )
