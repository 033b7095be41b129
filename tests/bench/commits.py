"""Follows the commits to a Paimon table, for a writer that never says that it's done."""

import json
from pathlib import Path


class CommitWatcher:
    def __init__(self, table_dir: Path) -> None:
        self.records = 0
        self.checkpoint: int | None = None
        self._snapshot_dir = table_dir / "snapshot"
        self._next_snapshot = 1

    def read_new_commits(self) -> int:
        """Returns how many there were. A compaction isn't counted: it brings no rows."""
        commits = 0
        while (path := self._snapshot_dir / f"snapshot-{self._next_snapshot}").exists():
            snapshot = json.loads(path.read_text())
            self._next_snapshot += 1
            if snapshot["commitKind"] == "APPEND" and snapshot["deltaRecordCount"] > 0:
                self.records += snapshot["deltaRecordCount"]
                self.checkpoint = snapshot["commitIdentifier"]
                commits += 1
        return commits
