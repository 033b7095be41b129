"""Updates that log only what changed in a JSON value."""

import json
import random
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from support.seeds import seeds
from support.values import assert_same_rows, replay

pytestmark = [pytest.mark.mysql_only, pytest.mark.not_on("5.7")]

# The server logs a difference only when that is shorter than the value.
DOCUMENT = {
    "padding": "x" * 2000,
    "a": 1,
    "list": [1, [2, 3], {"b": None}],
    "inner": {"z": 1.5, "long key": "text"},
    'a "quoted" \\ key.[0]': 1,
    "山": "🙂",
    "": 0,
}
VALUES = [
    "NULL",
    "TRUE",
    "-7",
    "70000",
    "18446744073709551615",
    "2.0e0",
    "12.50",
    "'é \"\\n'",
    "DATE '2024-02-29'",
    "TIMESTAMP '2024-02-29 01:02:03.5'",
    "x'00ff'",
    "JSON_ARRAY(1, JSON_OBJECT('k', 2))",
    "JSON_OBJECT('bb', 1, 'c', JSON_ARRAY())",
]


@pytest.fixture(autouse=True)
def copied(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, other JSON, stock INT, doc JSON)")
    text = json.dumps(DOCUMENT)
    db.insert("items", [(1, text, 0, text), (2, None, None, text), (3, text, 0, None)])
    pipeline.keep_changelog()
    pipeline.catch_up()


@contextmanager
def logging_differences(db) -> Iterator[None]:
    start = db.position()
    with db.setting("binlog_row_value_options", "PARTIAL_JSON"):
        yield
    assert any(kind == "Update_rows_partial" for kind, _ in db.events_since(start))


def assert_every_version_arrived(db, pipeline):
    """Each update's first image is whole, so it checks how the one before was patched."""
    pipeline.catch_up()
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


@pytest.mark.servers("8.0", "8.4", "9")
def test_each_kind_of_difference_is_applied(db, pipeline):
    assignments = [
        *(f"doc = JSON_SET(doc, '$.a', {value})" for value in VALUES),
        "doc = JSON_SET(doc, '$.new', 1, '$.b', 2, '$.inner.aa', 3, '$.a', 4)",
        "doc = JSON_REPLACE(doc, '$.list[1][0]', 'two', '$.missing', 1)",
        "doc = JSON_SET(doc, '$.list[9]', 'appended')",
        "doc = JSON_SET(doc, '$.list[last]', 'last', '$.list[last-1].b', 5)",
        "doc = JSON_SET(doc, '$.list[last-9]', 'first')",
        "doc = JSON_REMOVE(doc, '$.list[0]', '$.inner.z', '$.list[last]')",
        "doc = JSON_SET(doc, '$.a[1]', 'wrapped')",
        "doc = JSON_SET(doc, '$.b[0]', 'not wrapped')",
        "doc = JSON_SET(doc, '$.inner[0].aa[0]', 'through an object')",
        "doc = JSON_SET(doc, '$.inner.\"long key\"', 1, '$.\"山\"', 2, '$.\"\"', 3)",
        r"""doc = JSON_SET(doc, '$."a \\"quoted\\" \\\\ key.[0]"', 2, '$."\\t\\u0001🙂"', 3)""",
        "doc = JSON_REMOVE(JSON_SET(doc, '$.brief', 1), '$.brief'), stock = 1",
        "doc = JSON_SET(doc, '$.a', 5), doc = JSON_SET(doc, '$.b', 6)",
        "doc = JSON_REPLACE(doc, '$.missing', 1), stock = 2",
        "other = JSON_SET(other, '$.a', 2), doc = JSON_SET(doc, '$.a', 3)",
        "other = JSON_SET(other, '$.a', 4), stock = NULL",
        "other = '[1]', doc = JSON_SET(doc, '$.a', 7)",
        "doc = JSON_SET(doc, '$.a', 8), id = id + 10",
        "doc = JSON_SET(doc, '$.padding', REPEAT('y', 70000))",
        "doc = JSON_SET(doc, '$.a', 9)",
        "doc = JSON_SET(doc, '$', JSON_ARRAY('whole'))",
    ]
    with logging_differences(db):
        db.execute(*(f"UPDATE items SET {assignment}" for assignment in assignments))
    assert_every_version_arrived(db, pipeline)


def paths_in(value, path="$"):
    """Those of all that a value holds, and of one thing more in each container."""
    yield path
    if isinstance(value, dict):
        yield f"{path}.k{len(value) * 7 % 12}"
        for key in value.keys() - {"padding"}:
            yield from paths_in(value[key], f"{path}.{json.dumps(key, ensure_ascii=False)}")
    elif isinstance(value, list):
        yield f"{path}[{len(value)}]"
        for index, item in enumerate(value):
            yield from paths_in(item, f"{path}[{index}]")


@pytest.mark.parametrize("seed", seeds(1))
def test_random_differences_are_applied(db, pipeline, seed):
    chance = random.Random(seed)

    def update():
        [(text,)] = db.query("SELECT doc FROM items WHERE id = 1")
        known = sorted(paths_in(json.loads(text)))[1:]
        paths = chance.choices(known, k=chance.randint(1, 3))
        expression = "doc"
        for _ in paths:
            function = chance.choice(["JSON_SET"] * 4 + ["JSON_REPLACE", "JSON_REMOVE"])
            value = "" if function == "JSON_REMOVE" else f", {chance.choice(VALUES)}"
            expression = f"{function}({expression}, %s{value})"
        db.query(f"UPDATE items SET doc = {expression}", *paths)

    with logging_differences(db):
        for _ in range(75):
            update()
            with db.compressing():
                update()
    assert_every_version_arrived(db, pipeline)


def test_a_difference_without_the_old_value_stops_the_run(db, pipeline):
    before = db.rows("items")
    with logging_differences(db), db.setting("binlog_row_image", "MINIMAL"):
        db.execute("UPDATE items SET doc = JSON_SET(doc, '$.a', 2)")

    pipeline.attempt().failed(1, "items", "binlog_row_image")
    pipeline.table().assert_holds(before)
