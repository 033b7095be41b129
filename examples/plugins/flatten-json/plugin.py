"""Replaces a column of JSON text with typed columns.

    options:
      column: details
      fields: color STRING, price DECIMAL(10, 2), size.width INT

A dot goes into a nested object, and becomes `_` in the column's name. A missing member is NULL.
Invalid JSON, or a member that doesn't suit its type, pauses the table.
"""

import json
import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

import inlet

FIELD_SEPARATOR = re.compile(r",(?![^(]*\))")  # not the comma in DECIMAL(10, 2)

# JSON has no such types, so they come as text. The SDK checks other values as they are.
PARSERS: dict[inlet.TypeKind, Callable[[str], object]] = {
    "decimal": Decimal,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "timestamp-ltz": datetime.fromisoformat,
}


class Field(NamedTuple):
    name: str
    path: list[str]
    type_name: str


class Plugin(inlet.Plugin):
    def __init__(self, options: inlet.Options) -> None:
        self.column = options["column"]
        self.fields = [parse_field(text) for text in FIELD_SEPARATOR.split(options["fields"])]

    def reshape(self, shape: inlet.Shape) -> None:
        if shape.table.column(self.column).type.kind != "text":
            raise inlet.Error(f"the column `{self.column}` of {shape.table} isn't text")
        shape.drop(self.column)
        for field in self.fields:
            shape.add(field.name, field.type_name)

    def row(self, row: inlet.Row) -> None:
        try:
            # A float would lose some of a decimal's digits.
            document = json.loads(row[self.column] or "null", parse_float=Decimal)
        except ValueError as error:
            raise inlet.Error(f"the column `{self.column}` isn't JSON: {error}") from None
        for field in self.fields:
            row[field.name] = convert(find(document, field.path), row.output.column(field.name))


def parse_field(text: str) -> Field:
    match text.split(maxsplit=1):
        case [path, type_name]:
            return Field(path.replace(".", "_"), path.split("."), type_name.strip())
    raise inlet.Error(f"`{text.strip()}` in the option `fields` isn't like `size.width INT`")


def find(value: Any, path: list[str]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def convert(value: Any, column: inlet.Column) -> Any:
    if isinstance(value, str) and (parse := PARSERS.get(column.type.kind)):
        try:
            return parse(value)
        except (ValueError, ArithmeticError):
            raise inlet.Error(f"the text for `{column.name}` isn't a {column.type}") from None
    return value
