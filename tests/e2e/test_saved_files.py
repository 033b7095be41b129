"""Files as people save them, named connections, and files past the limits."""

import pytest

from support.findings import Findings
from support.inlet import run_inlet

CLEAN = """\
source:
  type: mysql
  hostname: 127.0.0.1
  port: {port}
  username: {user}
  password: {password}
  tables: {database}.items
transform:
  - source-table: {database}.items
    projection: \\*, id + 1 AS more
sink:
  type: paimon
  catalog.properties.warehouse: lake
pipeline:
  schema.change.behavior: EVOLVE
  execution.checkpointing.interval: 10s
"""

HABITS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "comments": lambda text: "# 注释 تعليق\n" + text.replace("\n", "  # é\n"),
    "document marks": lambda text: f"---\n{text}...\n",
    "anchors": lambda text: text.replace("tables: ", "tables: &t ").replace(
        "source-table: {database}.items", "source-table: *t"
    ),
    "quotes": lambda text: text.replace("{port}", '"{port}"').replace("EVOLVE", "'EVOLVE'"),
    "letter case": lambda text: text.replace("EVOLVE", "Evolve").replace("mysql", "MySQL"),
    "spaced duration": lambda text: text.replace("10s", "10 s"),
    "bare duration": lambda text: text.replace("10s", "10000"),
    "empty keys": lambda text: text.replace("sink:", "route:\nsink:\n  partition.key:"),
}


def save(pipeline, text, **values):
    source = pipeline.source
    known = {"port": source["port"], "user": source["username"], "password": source["password"]}
    filled = text.format(database=pipeline.database.name, **{**known, **values})
    pipeline.file.write_bytes(filled.encode())
    return pipeline.file


def test_every_habit_gives_the_clean_files_plan(db, pipeline):
    db.create_items()
    clean = Findings(save(pipeline, CLEAN)).report
    assert clean["ok"]
    for name, habit in HABITS.items():
        assert Findings(save(pipeline, habit(CLEAN))).report == clean, name


@pytest.mark.parametrize("password", ["0123", "1e3", "no", "null", "0x1F"])
def test_a_password_stays_as_typed(db, pipeline, password):
    db.create_items()
    db.execute(
        f"CREATE USER {db.name} IDENTIFIED BY '{password}'",
        f"GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {db.name}",
    )
    assert Findings(save(pipeline, CLEAN, user=db.name, password=password)).errors == []


@pytest.mark.parametrize(
    ("old", "new", "line", "mention"),
    [("  tables:", "  port: 1\n  tables:", 7, "duplicate"), ("  username", "\tusername", 5, "tab")],
)
def test_a_duplicate_key_and_a_tab_are_named_by_their_line(pipeline, old, new, line, mention):
    findings = Findings(save(pipeline, CLEAN.replace(old, new)), "--offline")
    assert findings.one("error", mention)["line"] == line


@pytest.mark.parametrize(
    ("old", "new", "mention"),
    [
        ("username: ", "username:\u00a0", "no-break space"),
        ("username: ", "username\u00a0: ", "no-break space"),
        ("  username", "\u00a0\u00a0username", "no-break space"),
        ("username: ", "username:\u3000", "U+3000"),
        ("username: ", "user\u200bname: ", "U+200B"),
        ("username: ", "username： ", "U+FF1A"),
    ],
    ids=["after a key", "in a key", "as indent", "wide space", "zero width", "wide colon"],
)
def test_a_character_that_looks_like_another_is_named(pipeline, old, new, mention):
    findings = Findings(save(pipeline, CLEAN.replace(old, new)), "--offline")
    assert findings.one("error", mention)["line"] == 5


@pytest.mark.parametrize("line_end", ["\r", "\r\n"], ids=["CR", "CRLF"])
def test_a_mistake_has_its_line_whatever_ends_the_lines(pipeline, line_end):
    text = CLEAN.replace("hostname", "hostnam").replace("\n", line_end)
    findings = Findings(save(pipeline, text), "--offline")
    assert findings.one("error", "source.hostnam`")["line"] == 3


def test_a_no_break_space_in_a_password_or_a_comment_is_no_mistake(pipeline):
    text = f"# a:\u00a0b\n{CLEAN}"
    assert Findings(save(pipeline, text, password="a:\u00a0b"), "--offline").errors == []


def test_a_full_width_colon_in_a_text_of_several_lines_is_no_mistake(pipeline):
    rule = "route:\n  - description: |\n      MySQL\uff1a\n\n      TODO\uff1a\n"
    text = f"{rule}    source-table: a.b\n    sink-table: a.c\n{CLEAN}"
    assert Findings(save(pipeline, text), "--offline").errors == []


def test_a_file_in_utf_16_is_named(pipeline):
    file = save(pipeline, CLEAN)
    file.write_bytes(file.read_text().encode("utf-16"))
    run_inlet("run", file).failed(2, "UTF-8")


def alias_bomb(first, width, depth):
    levels = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * width)}]" for n in range(depth))
    return "\n".join([f"a0: &a0 {first}", *levels])


@pytest.mark.parametrize(
    ("make", "mention"),
    [
        (lambda: "#" * (16 * 2**20 + 1), "16 MB"),
        (lambda: alias_bomb("x", 10, 30), "aliases"),
        (lambda: alias_bomb("x" * 2**20, 100, 1), "aliases"),
        (lambda: "a: " + "[" * 10**6, "nested"),
    ],
    ids=["size", "deep bomb", "wide bomb", "brackets"],
)
def test_a_file_past_a_limit(tmp_path, make, mention):
    (tmp_path / "p.yaml").write_text(make())
    run_inlet("run", tmp_path / "p.yaml").failed(2, mention)


def test_connections_come_from_a_catalog_and_the_files_own_keys_win(db, pipeline, tmp_path):
    db.create_items()
    keys = {key: pipeline.source.pop(key) for key in ("hostname", "username", "password")}
    lines = [f"  {key}: {value}" for key, value in {**keys, "port": 1}.items()]
    text = "\n".join(["other:", "  password: ${INLET_TEST_UNSET}", "shop:", *lines])
    pipeline.source["using.built-in-catalog"] = "shop"
    pipeline.attempt().failed(2, "catalogs.yaml")

    (tmp_path / "elsewhere.yaml").write_text(text)
    assert pipeline.check("--catalogs", tmp_path / "elsewhere.yaml").errors == []
    (tmp_path / "catalogs.yaml").write_text(text)
    pipeline.catch_up()
    pipeline.assert_in_sync()
    pipeline.source["using.built-in-catalog"] = "shap"
    pipeline.attempt().failed(2, "`shop`")
