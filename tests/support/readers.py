"""Holds Java and pypaimon to the source's rows, in a scan and in a lookup by key."""

from collections.abc import Sequence

from pypaimon import CatalogFactory

from .inlet import Result
from .lake import LakeTable
from .pipeline import Pipeline
from .values import Row, assert_same_rows


def assert_both_read(table: LakeTable, rows: Sequence[Row]) -> None:
    assert_same_rows(table.rows(), rows, f"{table.name} in Java")
    assert_same_rows(table.pypaimon_rows(), rows, f"{table.name} in pypaimon")


def assert_mirrored(pipeline: Pipeline, *tables: str) -> None:
    assert tables, "there is nothing to compare"
    for name in tables:
        assert_both_read(pipeline.table(name), pipeline.database.rows(name))


def assert_keyed(pipeline: Pipeline, name: str, key: Sequence[str]) -> None:
    """For a table of integers and text. A lookup reads the key's bounds in every manifest."""
    table, rows = pipeline.table(name), pipeline.database.rows(name)
    assert table.schema()["primaryKeys"] == list(key), name
    assert_both_read(table, rows)
    if key:
        table.assert_found_by_key(rows, at_most=3)
    for row in (rows[0], rows[-1]):
        wanted = {column: row[column] for column in key or list(row)[:1]}
        matching = [other for other in rows if wanted.items() <= other.items()]
        assert_same_rows(_pypaimon_lookup(table, wanted), matching, f"a lookup in {name}")


def assert_no_second_copy(result: Result) -> None:
    """A new copy would also make the table equal, and hide that a change went astray."""
    assert "out of step" not in result.stderr, result.stderr
    assert "copying again" not in result.stderr, result.stderr


def _pypaimon_lookup(table: LakeTable, values: Row) -> list[Row]:
    catalog = CatalogFactory.create(table.catalog_options)
    builder = catalog.get_table(f"{table.database}.{table.name}").new_read_builder()
    predicates = builder.new_predicate_builder()
    terms = [predicates.equal(*term) for term in values.items() if term[1] is not None]
    terms += [predicates.is_null(column) for column, value in values.items() if value is None]
    builder = builder.with_filter(predicates.and_predicates(terms))
    return list(builder.new_read().to_arrow(builder.new_scan().plan().splits()).to_pylist())
