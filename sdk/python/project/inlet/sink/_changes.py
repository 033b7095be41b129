"""Tables as a sink has them, and changes to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

ChangeKind = Literal[
    "add-column",
    "drop-column",
    "rename-column",
    "retype-column",
    "allow-null",
    "move-column",
    "comment-column",
    "comment-table",
    "truncate-table",
    "drop-table",
]
KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)
ALTERATIONS = tuple(kind for kind in KINDS if kind not in ("truncate-table", "drop-table"))
"""All but the two that remove rows."""


class TableName(NamedTuple):
    database: str
    name: str

    def __str__(self) -> str:
        return f"{self.database}.{self.name}"


class ExistingColumn(NamedTuple):
    name: str
    type_name: str
    nullable: bool = True


class ExistingTable(NamedTuple):
    columns: Sequence[ExistingColumn]
    primary_key: Sequence[str] = ()
    partition_keys: Sequence[str] = ()


@dataclass
class Change:
    """`check_change` may set `type_name`, `nullable`, `position` and `after`."""

    kind: ChangeKind
    column: str = ""
    """Its name before the change."""
    new_name: str = ""
    type_name: str = ""
    nullable: bool = True
    position: Literal["first", "after", "last"] = "last"
    after: str = ""
    comment: str = ""
