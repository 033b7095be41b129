"""Putting a sink table out of step, and asking for it to be copied again."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from .database import Database
from .inlet import Process, Result, run_inlet
from .pipeline import Pipeline
from .plugins import address


def out_of_step(database: Database, table: str = "items") -> str:
    return f"{database.name}.{table} is out of step"


def copying_again(database: Database, table: str = "items") -> str:
    return f"{database.name}.{table}: copying again"


def back_in_step(database: Database, table: str = "items") -> str:
    return f"{database.name}.{table} is back in step"


def unlogged(database: Database, *statements: str) -> None:
    with database.setting("sql_log_bin", 0):
        database.execute(*statements)


def resnapshot(
    pipeline: Pipeline, tables: str = "items", *flags: str, run: Process | None = None
) -> Result:
    """Asks the run, or without one the stopped pipeline's state."""
    target = ("--addr", address(run)) if run else ("--state", str(pipeline.state))
    return run_inlet("resnapshot", f"{pipeline.database.name}.{tables}", *target, *flags)


@contextmanager
def unreadable(database: Database, table: str) -> Iterator[Database]:
    """Holds up any copy of the table. Only the session that this gives can write to it."""
    with closing(Database(database.server, database.name)) as session:
        session.execute(f"LOCK TABLES `{table}` WRITE")
        yield session
