"""A pipeline whose sink is Fluss."""

import os
from collections.abc import Mapping
from pathlib import Path

from .database import Database
from .fluss import Fluss, FlussTable
from .oracle import Oracle
from .pipeline import Pipeline
from .plugins import Projects


class FlussPipeline(Pipeline):
    """INLET_FLUSS_PLUGIN may name a component to use in place of the bundled one."""

    def __init__(
        self, folder: Path, database: Database, oracles: Mapping[str, Oracle], fluss: Fluss
    ) -> None:
        super().__init__(folder, database, oracles)
        self.fluss = fluss
        self.paimon_sink = self.sink
        self.sink = self.document["sink"] = {"type": "fluss", "bootstrap.servers": fluss.bootstrap}
        self.plugins: list[dict[str, object]] = []
        if component := os.environ.get("INLET_FLUSS_PLUGIN"):
            path = str(Path(component).resolve())
            self.plugins.append(
                {"name": "fluss", "path": path, "allow": {"hosts": ["127.0.0.0/8"]}}
            )
        # A kept cluster may have it from a run that was cut short.
        self._drop_database()

    def write(self) -> Path:
        self.document["plugins"] = self.plugins
        if not self.plugins:
            del self.document["plugins"]
        return super().write()

    def make_log_table(
        self, projects: Projects, table: str, rule: Mapping[str, str] | None = None
    ) -> None:
        """A plugin clears the key, since the MySQL source takes no table without one."""
        component = projects.built("rust", overlay="tests/guests/keyless")
        self.plugins.append({"name": "keyless", "path": str(component)})
        self.add_transform(table, {"plugins": ["keyless"], **(rule or {})})

    def fluss_table(self, name: str = "items") -> FlussTable:
        return FlussTable(self.fluss, self.database.name, name)

    def fluss_tables(self) -> list[str] | None:
        """None if even the database is missing."""
        names = self.fluss.java("tables", database=self.database.name)
        return None if names is None else sorted(names)

    def assert_in_sync(self, *tables: str) -> None:
        for name in tables or ["items"]:
            self.fluss_table(name).assert_holds(self.database.rows(name))

    def close(self) -> None:
        super().close()
        # Each bucket is a RocksDB, which a restarted server would have to recover.
        self._drop_database()

    def _drop_database(self) -> None:
        self.fluss.java("drop-database", database=self.database.name)
