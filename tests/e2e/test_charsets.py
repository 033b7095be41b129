"""Text in every character set that the server offers is what a SELECT shows."""

import random

import pytest

from support import charsets
from support.row_metadata import LEVELS, row_metadata
from support.shown import assert_as_shown
from support.tracked_schema import assert_tracked

ROWS = 8


def check_every_way(db, pipeline, columns, fill):
    """Through the copy, and through the binlog with columns from the catalog and from DDL."""
    definition = f"(id INT PRIMARY KEY, {', '.join(columns)})"
    db.execute(f"CREATE TABLE copied {definition}", f"CREATE TABLE followed {definition}")
    fill("copied")
    pipeline.catch_up()
    db.execute(f"CREATE TABLE created {definition}")
    for table in ("followed", "created"):
        db.execute(f"INSERT INTO {table} SELECT * FROM copied")
    assert pipeline.catch_up().copied == 0
    for table in ("copied", "followed", "created"):
        assert_as_shown(db, table, pipeline.table(table).rows())


@pytest.fixture(params=LEVELS)
def metadata(request, db):
    with row_metadata(db, request.param):
        yield request.param


@pytest.mark.all_servers
def test_every_character_of_every_set(db, pipeline):
    codes = {name: charsets.codes(db, name) for name in charsets.names(db)}
    assert min(map(len, codes.values())) >= 128

    def fill(table):
        for row in range(ROWS):
            texts = (f"_{name} x'{b''.join(own[row::ROWS]).hex()}'" for name, own in codes.items())
            db.execute(f"INSERT INTO {table} VALUES ({row}, {', '.join(texts)})")

    check_every_way(db, pipeline, [f"in_{n} MEDIUMTEXT CHARSET {n}" for n in codes], fill)


@pytest.mark.all_servers
@pytest.mark.full_matrix
@pytest.mark.short_form
@pytest.mark.not_on("5.7")
def test_every_collation_is_known_by_its_number(db, pipeline):
    letters = {name: charsets.alphabet(db, name)[-2:] for name in charsets.names(db)}
    pairs = [(name, c) for name, own in charsets.collations(db).items() for c in own]
    groups = {f"t{at}": pairs[at : at + 400] for at in range(0, len(pairs), 400)}
    pipeline.document["sink"] = {"type": "values"}
    db.create_items()
    pipeline.catch_up()
    with row_metadata(db, "FULL"):
        for table, group in groups.items():
            columns = ", ".join(f"c{n} VARCHAR(3) COLLATE {c}" for n, (_, c) in enumerate(group))
            db.execute(f"CREATE TABLE {table} (id INT PRIMARY KEY, {columns})")
            db.insert(table, [(1, *(f"a{letters[name]}" for name, _ in group))])

    printed = pipeline.catch_up().stdout
    for group in groups.values():
        assert f"after=[1, {', '.join(f'a{letters[name]}' for name, _ in group)}]" in printed


def test_labels_and_padding_in_every_set(db, pipeline, metadata):
    chance = random.Random(1)
    columns, values = [], []
    for name in charsets.names(db):
        letters = charsets.alphabet(db, name) or "xyz"
        labels = [f"{n}{''.join(chance.choices(letters, k=4))}." for n in range(3)]
        listed = ", ".join(f"'{label}'" for label in labels)
        # MySQL 5.7 garbles labels in UCS-2 if two columns have the same list.
        kinds = {"enum": f"ENUM({listed})", "set": f"SET({listed}, 'z')", "char": "CHAR(9)"}
        columns += [f"{prefix}_{name} {kind} CHARSET {name}" for prefix, kind in kinds.items()]
        # In UTF-16 and UTF-32, these characters have the bytes of a space, or zeros, at an end.
        ending = "\u2020\u2000" if name in charsets.UNICODE else ""
        values += [labels, [labels[0], f"{labels[1]},{labels[2]}", ""]]
        values += [[labels[0] + ending[:1], f" {labels[1]}{ending[1:]} ", ""]]

    rows = list(zip(range(3), *values, strict=True))
    check_every_way(db, pipeline, columns, lambda table: db.insert(table, rows))


@pytest.mark.short_form
def test_labels_that_the_catalog_escapes(db, pipeline, metadata):
    labels = r"""'it''s', 'a\\b', 'a\nb', 'a\0b', 'a\rb', '"', ' x ', '', '?', 'a)', '1', 'a\Zb'"""
    columns = [f"one ENUM({labels}, 'a,b', ''',''')", f"many SET({labels})"]
    columns = [f"{column} COLLATE utf8mb4_bin" for column in columns]
    rows = [(n, n, 2**n % 4096 + 1) for n in range(1, 15)] + [(15, 1, 128), (16, 1, 128 + 256)]
    check_every_way(db, pipeline, columns, lambda table: db.insert(table, rows))


def test_labels_that_the_catalog_cannot_show(db, pipeline, metadata):
    definition = "(id INT PRIMARY KEY, mood ENUM('🙂', '🙁', '?') COLLATE utf8mb4_bin)"
    db.execute(f"CREATE TABLE followed {definition}", "INSERT INTO followed VALUES (1, 2)")
    log = pipeline.catch_up().stderr
    assert_as_shown(db, "followed", pipeline.table("followed").rows())
    db.execute(f"CREATE TABLE created {definition}")
    for table in ("followed", "created"):
        db.insert(table, [(2, 1), (3, 2), (4, 3)])
    log += pipeline.catch_up().stderr

    assert_as_shown(db, "created", pipeline.table("created").rows())
    if metadata == "FULL" or "followed.mood" not in log:
        assert_as_shown(db, "followed", pipeline.table("followed").rows())


def test_ddl_from_a_client_in_every_set(db, pipeline):
    chance = random.Random(2)
    db.execute("CREATE TABLE items (id INT PRIMARY KEY)")
    pipeline.catch_up()
    clients = [name for name in charsets.names(db) if name not in charsets.NOT_FOR_CLIENTS]
    # Its letters have the codes of ` and \.
    clients.remove("swe7")
    for number, charset in enumerate(clients):
        letters = [c for c in charsets.alphabet(db, charset) if c.isalpha() and c == c.lower()]
        word = "".join(chance.choices(letters or "xyz", k=3))
        # The last byte of one of these is that of ` or \.
        trap = {"sjis": "伝表", "cp932": "伝表", "gbk": "乣乗", "big5": "亡功"}.get(charset, "")
        # MariaDB itself garbles them between backticks.
        name = word if db.server.is_mariadb else word + trap
        word += trap
        statement = (
            f"ALTER TABLE items ADD `{name}{number}` ENUM('a', '{word}') CHARSET utf8mb4"
            f" COMMENT '{word}', ADD n{number}{trap} INT"
        )
        encoded = charsets.encode(db, statement, charset)
        db.execute(f"SET NAMES {charset}", encoded, "SET NAMES utf8mb4")
    db.insert("items", [(1, *[2, 7] * len(clients))])

    assert pipeline.catch_up().copied == 0
    assert_tracked(db, pipeline.state, [db.name])
    assert_as_shown(db, "items", pipeline.table().rows())


@pytest.mark.parametrize("way", ["copy", "binlog"])
def test_half_a_surrogate_pair_stops_the_run(db, pipeline, way):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, word VARCHAR(9) CHARSET ucs2)")
    if way == "binlog":
        pipeline.catch_up()
    db.execute("INSERT INTO items VALUES (71, _ucs2 x'D83D')")
    pipeline.attempt().failed(1, "items", "word", "71")


def test_labels_that_a_conversion_garbles_arrive_as_a_select_shows_them(db, pipeline):
    db.execute(
        "CREATE TABLE items (id INT PRIMARY KEY, size ENUM('é', 'b')) CHARSET utf8mb4",
        "INSERT INTO items VALUES (1, 2)",
    )
    pipeline.catch_up()
    db.execute(
        "ALTER TABLE items CONVERT TO CHARACTER SET latin1", "INSERT INTO items VALUES (2, 1)"
    )
    pipeline.catch_up()
    db.execute("INSERT INTO items VALUES (3, 1)")
    pipeline.catch_up()

    pipeline.assert_in_sync()
