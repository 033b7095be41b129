"""A pipeline's tables in a Hive metastore, as Java's Hive catalog sees them."""

import json
import re
from typing import Any

from .hive_metastore import Metastore
from .inlet import Result, run_inlet
from .lake import LakeTable
from .pipeline import Pipeline

# They tell when an entry was written, and what files were there then.
PASSING = re.compile(r"createTime|lastAccessTime|transient_lastDdlTime|numFiles.*|totalSize")
TWIN = "_java"


def _lasting(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in pairs if not PASSING.fullmatch(key)}


class HiveLake:
    def __init__(self, pipeline: Pipeline, metastore: Metastore) -> None:
        self.pipeline = pipeline
        self.metastore = metastore
        pipeline.use_catalog({"metastore": "hive", "uri": metastore.uri})

    def forget(self, *databases: str) -> None:
        """A metastore that's kept running has those of earlier runs of the tests."""
        for name in databases:
            self.table(database=name).java("forget-database")

    def table(self, name: str = "items", database: str | None = None) -> LakeTable:
        table = self.pipeline.table(name)
        table.database = database or table.database
        return table

    def twin(self, name: str = "items") -> LakeTable:
        """Has Java make a table from the same first schema, in a database of its own."""
        twin = self.table(name, self.pipeline.database.name + TWIN)
        first = json.loads((self.table(name).path / "schema/schema-0").read_text())
        twin.java("create-like", schema=first)
        return twin

    def entry(self, table: LakeTable | None = None, what: str = "entry") -> Any:
        return self._read((table or self.table()).java(what))

    def partitions(self, table: LakeTable | None = None) -> dict[str, Any]:
        """By their values, joined with slashes."""
        found = map(self._read, (table or self.table()).java("partitions"))
        return {"/".join(partition["values"]): partition for partition in found}

    def columns(self, name: str = "items") -> list[tuple[str, str]]:
        return [(c["name"], c["type"]) for c in self.entry(self.table(name))["sd"]["cols"]]

    def names(self) -> list[str]:
        return sorted(self.table().java("names"))

    def locks(self) -> list[Any]:
        return list(self.entry(what="locks")["locks"])

    def command(self, *arguments: str) -> Result:
        return run_inlet("table", *arguments, "--pipeline", self.pipeline.write())

    def assert_same_as(self, twin: LakeTable) -> None:
        ours = self.table(twin.name)
        for what in ("database", "entry"):
            assert self.entry(ours, what) == self.entry(twin, what)
        if self.entry(ours)["partitionKeys"]:
            assert self.partitions(ours) == self.partitions(twin)

    def _read(self, text: str) -> Any:
        name = self.pipeline.database.name
        return json.loads(text.replace(name + TWIN, name), object_pairs_hook=_lasting)
