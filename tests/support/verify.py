"""Runs `inlet verify`, and reads its findings."""

import json
from typing import Any

from .inlet import Result, run_inlet
from .pipeline import Pipeline


def verify(pipeline: Pipeline, *flags: str) -> Result:
    state = ("--state", pipeline.state_url) if pipeline.state_url else ()
    return run_inlet("verify", pipeline.write(), *state, *flags)


class Verification:
    """Tables are named without their database."""

    def __init__(self, pipeline: Pipeline, *flags: str) -> None:
        result = verify(pipeline, "--format", "json", *flags)
        assert result.stdout, f"exit code {result.code}:\n{result.stderr}"
        self.document = json.loads(result.stdout)
        self.ok = self.document["ok"]
        assert result.code == (0 if self.ok else 1), result.stderr
        self.tables = {table["name"].split(".", 1)[1]: table for table in self.document["tables"]}

    @property
    def verdicts(self) -> dict[str, str]:
        return {name: table["verdict"] for name, table in self.tables.items()}

    def keys(self, table: str = "items") -> list[tuple[Any, ...]]:
        """Each is its kind, its values, and the columns that differ."""
        keys = self.tables[table]["keys"]
        return [(key["kind"], *key["key"].values(), *key["columns"]) for key in keys]

    def assert_equal(self) -> "Verification":
        assert self.ok, self.document
        assert set(self.verdicts.values()) == {"equal"}, self.document
        return self
