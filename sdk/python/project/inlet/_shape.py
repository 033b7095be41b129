"""The columns that a transform asks for."""

from typing import NamedTuple

from ._errors import ColumnError, Error
from ._tables import Table


class _OutputColumn(NamedTuple):
    type_name: str
    nullable: bool


class Shape:
    """A table's columns after the plugin. It starts as `table`; types are named as in Flink SQL."""

    def __init__(self, table: Table, previous: Table | None) -> None:
        self.table = table
        self.previous = previous
        """The table as it was, when its schema has just changed."""
        self._columns = {
            column.name: _OutputColumn(column.type.name, column.nullable)
            for column in table.columns
        }
        self._primary_key = list(table.primary_key)

    def add(self, name: str, type_name: str, *, nullable: bool = True) -> None:
        """Adds a column at the end. It's NULL wherever the plugin doesn't set it."""
        if name in self._columns:
            raise Error(f"can't add the column `{name}`: {self.table} already has it")
        self._columns[name] = _OutputColumn(type_name, nullable)

    def drop(self, name: str) -> None:
        """Leaves a column out of the output and its key. The plugin can still read it."""
        self._find(name)
        del self._columns[name]
        if name in self._primary_key:
            self._primary_key.remove(name)

    def retype(self, name: str, type_name: str, *, nullable: bool | None = None) -> None:
        """Wherever the plugin doesn't set the column, its value must suit the new type as it is."""
        column = self._find(name)
        self._columns[name] = _OutputColumn(
            type_name, column.nullable if nullable is None else nullable
        )

    def extend_primary_key(self, *names: str) -> None:
        """Adds columns to the primary key, which makes them NOT NULL."""
        for name in names:
            self._columns[name] = self._find(name)._replace(nullable=False)
            if name not in self._primary_key:
                self._primary_key.append(name)

    def _find(self, name: str) -> _OutputColumn:
        if name not in self._columns:
            names = ", ".join(self._columns)
            raise ColumnError(f"{self.table} has no column `{name}`; it has {names}")
        return self._columns[name]
