"""The row-at-a-time path, built on the batch."""

from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any

from ._batch import Batch, Edit, Kind
from ._errors import ColumnError, Error
from ._tables import Table

_KINDS = tuple(Kind)
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


class Image:
    """A row as it came to the plugin."""

    __slots__ = ("_batch", "_index")

    def __init__(self, batch: Batch, index: int) -> None:
        self._batch = batch
        self._index = index

    def __getitem__(self, name: str) -> Any:
        return self._batch[name][self._index]

    def __contains__(self, name: str) -> bool:
        return name in self._batch.table

    def to_dict(self) -> dict[str, Any]:
        """The values of all of the input's columns."""
        return {column.name: self[column.name] for column in self._batch.table.columns}


class RowView(Image):
    """A change, to read. It's valid only within the call that it's given to."""

    __slots__ = ()

    @property
    def kind(self) -> Kind:
        return _KINDS[self._batch.kinds[self._index]]

    @property
    def other(self) -> Image | None:
        """For either row of an update, the other one as it came. Otherwise `None`."""
        match self._batch.kinds[self._index]:
            case Kind.UPDATE_BEFORE:
                return Image(self._batch, self._index + 1)
            case Kind.UPDATE_AFTER:
                return Image(self._batch, self._index - 1)
        return None

    @property
    def commit_time(self) -> datetime | None:
        """In UTC, or `None` for a copied row."""
        milliseconds = self._batch.commit_times[self._index]
        return _EPOCH + timedelta(milliseconds=milliseconds) if milliseconds else None

    @property
    def table(self) -> Table:
        return self._batch.table


class Row(RowView):
    """A change, which is passed on as the plugin leaves it. It's valid only within that call."""

    __slots__ = ("_changes", "_dropped", "_kind", "_made")

    def __init__(self, batch: Batch, index: int, made: list["Row"]) -> None:
        self._batch = batch
        self._index = index
        self._made = made
        self._changes: dict[str, Any] = {}
        self._kind: Kind | None = None
        self._dropped = False

    def __getitem__(self, name: str) -> Any:
        if name in self._changes:
            return self._changes[name]
        batch = self._batch
        values = batch._values.get(name)
        if values is None:
            if name not in batch.table and name in batch.output:
                return None
            values = batch[name]
        return values[self._index]

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._batch.output._indexes:
            raise ColumnError(
                f"can't set `{name}`: the output for {self.table} has no such column; "
                "a transform can add it in `reshape`"
            )
        self._changes[name] = value

    @property
    def kind(self) -> Kind:
        return _KINDS[self._batch.kinds[self._index]] if self._kind is None else self._kind

    @kind.setter
    def kind(self, kind: Kind) -> None:
        self._kind = Kind(kind)

    @property
    def output(self) -> Table:
        """The table that `reshape` asked for."""
        return self._batch.output

    def drop(self) -> None:
        """Leaves this row out. Its copies stay."""
        self._dropped = True

    def copy(self) -> "Row":
        """Adds a row to a transform's output, like this one as it is now, and returns it."""
        copy = Row(self._batch, self._index, self._made)
        copy._changes = self._changes.copy()
        copy._kind = self._kind
        self._made.append(copy)
        return copy


def edit_rows(batch: Batch, handle: Callable[[Row], object]) -> Edit:
    made: list[Row] = []
    try:
        for index in range(len(batch)):
            row = Row(batch, index, made)
            made.append(row)
            if handle(row) is not None:
                raise Error("`row` must change the row in place, and return nothing")
        kept = [row for row in made if not row._dropped]
        return _gather(batch, kept, same_rows=len(kept) == len(made) == len(batch))
    finally:
        # Breaks the cycle, so that the batch's memory is freed at once.
        made.clear()


def _gather(batch: Batch, rows: list[Row], *, same_rows: bool) -> Edit:
    indexes = None if same_rows else [row._index for row in rows]
    edit = Edit(rows=indexes)
    if any([row._kind is not None for row in rows]):  # noqa: C419 (a list is faster)
        edit.kinds = [row.kind for row in rows]
    changes = [row._changes for row in rows]
    for name in sorted(set().union(*changes)):
        try:
            # A column that's set in every row needn't be fetched.
            edit.columns[name] = [changed[name] for changed in changes]
        except KeyError:
            pairs = zip(changes, batch._unset_values(name, indexes), strict=True)
            edit.columns[name] = [changed.get(name, unset) for changed, unset in pairs]
    return edit
