"""How much the binlog's table maps say about their columns."""

from contextlib import AbstractContextManager

from .database import Database

# MariaDB's default is NO_LOG, which says even less than MySQL's, MINIMAL.
LEVELS = ("default", "FULL")


def row_metadata(db: Database, level: str) -> AbstractContextManager[None]:
    if level == "default":
        level = "NO_LOG" if db.server.is_mariadb else "MINIMAL"
    return db.setting("binlog_row_metadata", level, "GLOBAL")
