"""The two ways in which a table may end: equal to a SELECT, or stopped with a fix that works."""

import re
import shlex

from .database import Database
from .inlet import Result, run_inlet
from .pipeline import Pipeline
from .values import Row, assert_same_rows, normalise


def selected(database: Database, columns: str, query: str) -> list[Row]:
    """`columns` names the query's results, with spaces between them."""
    return [
        dict(zip(columns.split(), map(normalise, row), strict=True))
        for row in database.query(query)
    ]


def assert_selects(pipeline: Pipeline, table: str, columns: str, query: str = "") -> None:
    """Compares only these columns, by default with those of the source table of that name."""
    names = columns.split()
    query = query or f"SELECT {', '.join(names)} FROM `{table}`"
    rows = [{name: row[name] for name in names} for row in pipeline.table(table).rows()]
    assert_same_rows(rows, selected(pipeline.database, columns, query), table)


def paste(output: str, having: str = "") -> Result:
    """Runs the first `inlet` command that the last fix with such a command offers."""
    for fix in reversed(re.findall(r"fix: (.*)", output)):
        for command in re.findall(r"`inlet ([^`]+)`", fix):
            if having in command:
                return run_inlet(*shlex.split(command)).succeeded()
    raise AssertionError(f"no fix offers a command with {having!r}:\n{output}")


def follow_fix(pipeline: Pipeline, stopped: Result, having: str = "") -> Result:
    """Pastes the command that a stopped run has printed, and runs again."""
    assert stopped.code != 0, f"it didn't stop:\n{stopped.stderr}"
    paste(stopped.stderr, having)
    return pipeline.catch_up()


def assert_settled(pipeline: Pipeline) -> None:
    """A table that has healed isn't copied again at the next start."""
    result = pipeline.catch_up()
    assert result.copied == 0, result.stderr
    assert "copying again" not in result.stderr, result.stderr
