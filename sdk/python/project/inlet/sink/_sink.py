"""The class that a sink derives from."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from .._errors import Error
from .._plugin import Options
from .._tables import Table
from ._changes import ALTERATIONS, Change, ChangeKind, ExistingTable, TableName
from ._rows import Batch


class Delivery(Enum):
    AT_LEAST_ONCE = 0
    WRITTEN_AHEAD = 1
    TWO_PHASE = 2


class Checkpoint(NamedTuple):
    pipeline: str
    """The same in every run on one state."""
    number: int


class Sink:
    """One instance serves all tables, one call at a time. Only `write` is required.

    As its memory grows, the host replaces it, once its rows are flushed and committed.
    After `Retry` the same call comes again: fail before taking a batch, or bear taking it twice.
    """

    delivery = Delivery.AT_LEAST_ONCE
    supports: Sequence[ChangeKind] = ALTERATIONS
    """The host refuses the other kinds. The default suits a sink with no schema of its own."""
    timeout: float
    """The seconds within which each call must end. It's set before `__init__`."""

    def __init__(self, options: Options) -> None:
        """Must connect to nothing."""

    def describe(self, wanted: Table) -> ExistingTable | None:
        """The table as it's there now, if it is. Without this method, the host remembers it."""
        return None

    def create_table(self, table: Table) -> None:
        """Before the table's first batch. After a crash it may come again."""

    def check_change(self, table: TableName, change: Change) -> None:
        """Edits the change into what the sink would make, or raises `Unsupported`."""

    def apply_change(self, table: TableName, change: Change) -> None:
        """Comes when every earlier row is committed. After a crash, the last one may come again."""

    def write(self, batch: Batch, batch_id: str) -> None:
        """No batch with other rows has this id. Its table may be new to this instance."""
        raise Error("the sink must define `write(self, batch, batch_id)`")

    def flush(self, checkpoint: Checkpoint) -> bytes | None:
        """Makes all that was written durable. A two-phase sink gives what `commit` needs."""
        return None

    def commit(self, checkpoint: Checkpoint, pending: bytes) -> None:
        """For a two-phase sink: shows what `flush` gave. After a crash it comes again."""

    def recover(self, last: Checkpoint) -> None:
        """All up to `last` is committed. Throws away whatever else this pipeline has flushed."""
