"""Drops deletes, so that the lake keeps every row that the source ever had."""

import inlet


class Plugin(inlet.Plugin):
    def row(self, row: inlet.Row) -> None:
        """Runs for each change. It may also set `row.kind`, or a value: `row["name"] = "pen"`."""
        if row.kind == inlet.Kind.DELETE:
            row.drop()
