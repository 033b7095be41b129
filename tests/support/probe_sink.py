"""Puts the probe sink into a pipeline, and reads what it got."""

import json
from typing import Any

from .inlet import guest
from .pipeline import Pipeline
from .values import Change, Row


class ProbeSink:
    """It's the pipeline's only sink. `section` is for the test to adjust."""

    def __init__(self, pipeline: Pipeline, delivery: str = "two-phase", **more: object) -> None:
        self.folder = pipeline.file.with_name("out")
        self.folder.mkdir()
        self.section: dict[str, Any] = {"type": "probe", "delivery": delivery, **more}
        self.entry: dict[str, Any] = {
            "name": "probe",
            "path": str(guest("probe_sink")),
            "allow": {"write": ["out"]},
        }
        pipeline.document.update(sink=self.section, plugins=[self.entry])

    def calls(self) -> list[str]:
        path = self.folder / "calls"
        return [line.strip() for line in path.read_text().splitlines()] if path.exists() else []

    def deliveries(self) -> list[tuple[str, str, Row]]:
        """Each row, after its batch's id and its kind. A line that's being written is left out."""
        files = sorted(self.folder.glob("rows/*"))
        lines = [line for file in files for line in file.read_text().split("\n")[:-1]]
        return [tuple(json.loads(line)) for line in lines]

    def changelog(self) -> list[Change]:
        return [(kind, row) for _, kind, row in self.deliveries()]

    def rows(self) -> list[Row]:
        """As a table with the key `id` would hold them."""
        last = {row["id"]: (kind, row) for kind, row in self.changelog()}
        return [row for _, (kind, row) in sorted(last.items()) if kind.startswith("+")]
