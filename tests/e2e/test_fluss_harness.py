"""The Fluss oracle itself, on tables that Java wrote. Inlet takes no part."""

import pytest

from support import type_samples
from support.fluss import SAMPLE_TYPES, UNREADABLE_IN_LOGS

NESTED = {
    "list": ("ARRAY<INT>", (1, None, 300)),
    "pairs": ("MAP<STRING NOT NULL, DECIMAL(20, 1)>", (("é", "1.5"), ("b", None))),
    "record": ("ROW<`f0` STRING, `f1` ARRAY<STRING>>", ("longer than seven", ("x", None))),
}


@pytest.mark.parametrize("key", [["id", "part"], []], ids=["key table", "log table"])
def test_every_type_reads_back_as_mysql_has_it(db, to_fluss, key):
    type_samples.create(db)
    type_samples.insert(db)
    if not key:
        db.execute(f"DELETE FROM samples WHERE {UNREADABLE_IN_LOGS}")
    nested = {name: value for name, (_, value) in NESTED.items()}
    rows = [{**row, **nested, "part": f"p{row['id'] % 2}"} for row in db.rows("samples")]
    types = {**SAMPLE_TYPES, **{n: kind for n, (kind, _) in NESTED.items()}}
    types["part"] = "STRING NOT NULL"
    table = to_fluss.fluss_table("samples")
    table.create_in_java(types, key, partition=["part"])
    table.write_in_java([("+I", row) for row in rows])

    assert table.types() == types
    table.assert_holds(rows)
