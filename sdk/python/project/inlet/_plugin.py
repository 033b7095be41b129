"""The class that a plugin derives from."""

from typing import NoReturn

from ._batch import Batch, Edit
from ._errors import Error
from ._rows import Row, edit_rows
from ._shape import Shape


class Options(dict[str, str]):
    """The `options` of the plugin's entry in the pipeline file."""

    def __missing__(self, key: str) -> NoReturn:
        raise Error(f"the option `{key}` is missing")

    def names(self, key: str) -> list[str]:
        """The items of a comma-separated option, which must have at least one."""
        names = [name for item in self[key].split(",") if (name := item.strip())]
        if not names:
            raise Error(f"the option `{key}` is empty")
        return names


class Plugin:
    """Override what you need; the rest leaves tables and rows as they are.

    Several instances may run at once, and a batch comes again after a restart. So keep only options
    and caches in attributes, and what must last in `inlet.state`.
    """

    stateful = False
    """Set it to use `inlet.state`. Then batches come one at a time, each table's in order."""

    def __init__(self, options: Options) -> None:
        """Runs once in each instance, before anything else."""

    def reshape(self, shape: Shape) -> None:
        """Runs before a table's first row and at each change to its schema, for a transform.

        It runs in one instance only, so it can't leave anything in `self` for `row`.
        """

    def row(self, row: Row) -> None:
        """Runs for each change."""

    def batch(self, batch: Batch) -> Edit:
        """Runs for each batch, and calls `row`. Override it to work a column at a time."""
        if getattr(self.row, "__func__", None) is Plugin.row:
            return Edit()
        return edit_rows(batch, self.row)
