"""The queries that Inlet sends, as the server's own slow log has them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .database import Database
from .mysql import USER


@dataclass
class Read:
    statement: str
    sent: int

    def is_of(self, table: str) -> bool:
        return bool(re.search(rf"FROM `[^`]+`\.`{table}`", self.statement))


@contextmanager
def logging_reads(database: Database) -> Iterator[list[Read]]:
    """Fills the list when the block ends, from the connections that were made within it."""
    reads: list[Read] = []
    with (
        database.setting("log_output", "TABLE", "GLOBAL"),
        database.setting("long_query_time", 0, "GLOBAL"),
        database.setting("slow_query_log", 1, "GLOBAL"),
    ):
        yield reads
    logged = database.query(
        "SELECT CAST(sql_text AS BINARY), rows_sent FROM mysql.slow_log"
        " WHERE user_host LIKE %s AND sql_text LIKE %s",
        f"{USER}[%",
        f"%`{database.name}`%",
    )
    reads += [Read(text.decode(errors="replace"), sent) for text, sent in logged]
