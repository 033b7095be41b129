"""The column-at-a-time path: a batch, and the edit that answers it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

from wit_world.imports import types as wit

from ._columns import Buffers, decode, encode, pack
from ._errors import Error
from ._tables import Column, Table, read_table

_CACHED_SCHEMAS = 256
_schemas: dict[int, tuple[Table, Table]] = {}


class Kind(IntEnum):
    """What happened to a row. As text, it's `+I`, `-U`, `+U` or `-D`."""

    INSERT = 0
    UPDATE_BEFORE = 1
    UPDATE_AFTER = 2
    DELETE = 3

    def __str__(self) -> str:
        return ("+I", "-U", "+U", "-D")[self]


class Batch:
    """Changes to one table, in the source's order. It's valid only in the call that it's given to.

    Each column is fetched from the host when it's first asked for.
    """

    def __init__(self, source: wit.Batch) -> None:
        self._source = source
        self._row_count = source.row_count()
        self._values: dict[str, list[Any]] = {}
        self.table, self.output = _tables(source)

    def __len__(self) -> int:
        return self._row_count

    def __getitem__(self, name: str) -> list[Any]:
        """An input column's values, with `None` for NULL."""
        if name not in self._values:
            data = self._source.column(self.table.index(name))
            self._values[name] = decode(data, self.table.column(name).type, len(self))
        return self._values[name]

    def buffers(self, name: str) -> Buffers:
        """An input column, with no object made for each value."""
        data = self._source.column(self.table.index(name))
        return Buffers(data.validity, data.offsets, data.values)

    @cached_property
    def kinds(self) -> bytes:
        """A `Kind`'s number for each row. Each UPDATE_BEFORE is followed by its UPDATE_AFTER."""
        return self._source.kinds()

    @cached_property
    def commit_times(self) -> Sequence[int]:
        """For each row, milliseconds since 1970, or 0 for a copied row."""
        return memoryview(self._source.commit_times()).cast("q")

    def _unset_values(self, name: str, rows: Sequence[int] | None) -> list[Any]:
        """What an output column holds where the plugin hasn't set it."""
        if name not in self.table:
            return [None] * len(self if rows is None else rows)
        values = self[name]
        return values if rows is None else [values[row] for row in rows]


@dataclass(kw_only=True)
class Edit:
    """The answer to a batch. `kinds` and each column have an entry for each row in `rows`."""

    rows: Iterable[int] | None = None
    """The input rows to pass on, in ascending order; a transform may repeat one. `None` for all."""
    kinds: Iterable[int] | None = None
    columns: dict[str, Iterable[Any] | Buffers] = field(default_factory=dict)


def write_edit(edit: Edit, batch: Batch) -> wit.Edit:
    rows = None if edit.rows is None else list(edit.rows)
    row_count = len(batch if rows is None else rows)
    columns = dict(edit.columns)
    for column in batch.output.columns:
        if column.name not in columns and not _passes_through(column, batch.table):
            columns[column.name] = batch._unset_values(column.name, rows)
    return wit.Edit(
        None if rows is None else pack(rows, "I"),
        None if edit.kinds is None else bytes(edit.kinds),
        [_write_column(name, values, batch.output, row_count) for name, values in columns.items()],
    )


def _write_column(
    name: str, values: Iterable[Any] | Buffers, output: Table, row_count: int
) -> wit.ColumnEdit:
    index = output.index(name)
    if isinstance(values, Buffers):
        return wit.ColumnEdit(index, wit.ColumnData(*map(bytes, values)))
    listed = values if isinstance(values, list) else list(values)
    subject = f"the column `{name}`"
    if len(listed) != row_count:
        raise Error(f"{subject} has {len(listed)} values for {row_count} rows")
    return wit.ColumnEdit(index, encode(listed, output.columns[index].type, subject))


def _passes_through(column: Column, table: Table) -> bool:
    return column.name in table and table.column(column.name).type.name == column.type.name


def _tables(source: wit.Batch) -> tuple[Table, Table]:
    schema_id = source.schema_id()
    # Putting it back at the end keeps the least recently used first.
    tables = _schemas.pop(schema_id, None)
    if tables is None:
        tables = read_table(source.table()), read_table(source.output())
        if len(_schemas) >= _CACHED_SCHEMAS:
            del _schemas[next(iter(_schemas))]
    _schemas[schema_id] = tables
    return tables
