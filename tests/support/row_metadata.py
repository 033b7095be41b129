"""How much the binlog's table maps say about their columns."""

from contextlib import AbstractContextManager, nullcontext

import pytest

from .database import Database

# MariaDB's default is NO_LOG, which says even less than MySQL's, MINIMAL.
LEVELS = ("default", "FULL")


def row_metadata(db: Database, level: str) -> AbstractContextManager[None]:
    if db.server.version == "5.7":
        if level != "default":
            pytest.skip("only on servers that have binlog_row_metadata")
        return nullcontext()
    if level == "default":
        level = "NO_LOG" if db.server.is_mariadb else "MINIMAL"
    return db.setting("binlog_row_metadata", level, "GLOBAL")
