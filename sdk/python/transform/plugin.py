"""Upper-cases the text columns named in the option `columns`."""

import inlet


class Plugin(inlet.Plugin):
    def __init__(self, options: inlet.Options) -> None:
        self.columns = options.names("columns")

    def reshape(self, shape: inlet.Shape) -> None:
        """Runs before a table's first row. It may also add, drop and retype columns."""
        for name in self.columns:
            if shape.table.column(name).type.kind != "text":
                raise inlet.Error(f"the column `{name}` of {shape.table} isn't text")

    def row(self, row: inlet.Row) -> None:
        for name in self.columns:
            if (text := row[name]) is not None:
                row[name] = text.upper()
