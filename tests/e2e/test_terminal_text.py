"""Users' text is shown with its control characters spelled out, so it can't forge a line."""

import json
import re

import pytest

from support.inlet import run_inlet
from support.plugins import LISTEN, address
from support.resnapshot import unlogged
from support.source_judge import quote
from support.status import wait_for_status
from support.verify import verify

# An escape sequence in its 7-bit and 8-bit forms, a bell, a turn of direction, and line ends.
FORGERY = "a\x1b[2J\x9b2J\x07\u202e\rfix: forged\nfix: forged"
RAW = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def assert_escaped(*outputs):
    """Each shows the text, too."""
    for output in outputs:
        assert "forged" in output, output
        assert not RAW.search(output), ascii(output)
        assert not re.search(r"^\W*fix: forged", output, re.MULTILINE), output


def said(result):
    return result.stdout + result.stderr


def status(*target):
    return run_inlet("status", *target).succeeded().stdout


@pytest.fixture
def words(db):
    db.execute("CREATE TABLE words (word VARCHAR(60) PRIMARY KEY, note TEXT, n INT)")
    db.insert("words", [(FORGERY, FORGERY, 1)])


@pytest.mark.parametrize("on_error", ["pause", "fail"])
def test_a_key_in_an_error_and_in_the_status(db, pipeline, words, on_error):
    pipeline.settings["on-table-error"] = on_error
    pipeline.add_transform("words", {"projection": "word, 1 / n AS share"})
    pipeline.catch_up()
    db.execute("UPDATE words SET n = 0")
    stopped = pipeline.attempt().failed(1, "words")
    assert_escaped(stopped.stderr, status("--state", pipeline.state))


def test_a_key_in_a_running_pipelines_log_and_status(db, pipeline, words):
    pipeline.add_transform("words", {"projection": "word, 1 / n AS share"})
    pipeline.catch_up()
    run = pipeline.follow(*LISTEN)
    db.execute("UPDATE words SET n = 0")
    wait_for_status(run, lambda status: status["attention"]["tables"], "the pause")
    assert_escaped(run.log, status("--addr", address(run)))
    assert_escaped(said(verify(pipeline)))


def test_a_json_log_keeps_an_object_on_each_line(pipeline, words):
    pipeline.add_transform("words", {"projection": "word, 1 / (n - 1) AS share"})
    log = pipeline.attempt("--log-format", "json").stderr
    assert "forged" in json.loads(log.split("\n")[-2])["message"]
    assert all(json.loads(line) for line in log.split("\n")[:-1])
    assert "\x1b" not in log


@pytest.mark.parametrize(
    "statements",
    [
        ["INSERT INTO t VALUES (1, {text})"],
        ["ALTER TABLE t ADD {name} INT"],
        ["ALTER TABLE t ADD c INT COMMENT {text}", "ALTER TABLE t COMMENT {text}"],
        ["CREATE TABLE {name} (id INT PRIMARY KEY)", "INSERT INTO {name} VALUES (1)"],
    ],
    ids=["value", "column", "comment", "table"],
)
def test_the_values_sink(db, pipeline, statements):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)")
    pipeline.source["tables"] = rf"{db.name}.[\s\S]*"
    pipeline.source["include-comments.enabled"] = True
    pipeline.document["sink"] = {"type": "values"}
    pipeline.catch_up()
    db.execute(*(text.format(text=f"'{FORGERY}'", name=quote(FORGERY)) for text in statements))
    result = pipeline.catch_up()
    assert_escaped(result.stdout, said(result))


def test_rows_in_a_scan_and_keys_in_a_comparison(db, pipeline, words):
    pipeline.keep_changelog()
    pipeline.add_transform("words", {"primary-keys": "word, n", "partition-keys": "word"})
    pipeline.catch_up()
    table = pipeline.table("words")
    assert_escaped(table.command("scan").succeeded().stdout)
    assert_escaped(table.command("changes").succeeded().stdout)
    assert table.inlet_rows() == db.rows("words")

    unlogged(db, "UPDATE words SET n = 2")
    assert_escaped(said(verify(pipeline)))


def test_a_columns_name_and_comment(db, pipeline):
    name = quote(FORGERY)
    db.execute(
        f"CREATE TABLE t (id INT PRIMARY KEY, {name} INT COMMENT '{FORGERY}') COMMENT '{FORGERY}'",
        "INSERT INTO t VALUES (1, 1)",
    )
    pipeline.source["include-comments.enabled"] = True
    assert_escaped(said(run_inlet("check", pipeline.write()).succeeded()))
    pipeline.catch_up()
    for verb in ("show", "scan"):
        assert_escaped(said(pipeline.table("t").command(verb).succeeded()))
    unlogged(db, f"UPDATE t SET {name} = 2")
    assert_escaped(said(verify(pipeline)))

    pipeline.settings["schema.change.behavior"] = "EXCEPTION"
    db.execute(f"ALTER TABLE t DROP {name}")
    assert_escaped(pipeline.attempt().failed(1).stderr, status("--state", pipeline.state))


def test_a_tables_name(db, pipeline):
    db.create_items(FORGERY)
    pipeline.source["tables"] = rf"{db.name}.[\s\S]*"
    assert_escaped(said(run_inlet("check", pipeline.write())))
    pipeline.catch_up()
    unlogged(db, f"DELETE FROM {quote(FORGERY)} WHERE id = 1")
    assert_escaped(said(verify(pipeline)))
    assert_escaped(said(run_inlet("table", "list", "--warehouse", pipeline.warehouse).succeeded()))

    db.execute(f"TRUNCATE {quote(FORGERY)}")
    assert_escaped(pipeline.attempt().failed(1).stderr, status("--state", pipeline.state))


@pytest.mark.parametrize("place", ["key", "value", "filter", "name"])
def test_text_from_the_pipeline_file(db, pipeline, place):
    db.create_items()
    if place == "name":
        pipeline.settings["name"] = FORGERY
        pipeline.catch_up()
        assert_escaped(status("--state", pipeline.state))
        return
    if place == "key":
        pipeline.source[FORGERY] = 1
    elif place == "value":
        pipeline.source["scan.startup.mode"] = FORGERY
    else:
        pipeline.add_transform("items", {"filter": f"`{FORGERY}` > 1"})
    assert_escaped(pipeline.attempt().stderr, said(run_inlet("check", pipeline.file)))


def test_a_line_of_the_file_that_an_error_quotes(tmp_path):
    (tmp_path / "p.yaml").write_text("source: [ # \x1b[2J\x9b2J\u202e forged")
    assert_escaped(said(run_inlet("check", tmp_path / "p.yaml")))


def test_a_commands_arguments(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    for arguments in (
        ("run", FORGERY),
        ("status", "--state", FORGERY),
        ("resume", f"a.{FORGERY}", "--state", pipeline.state),
        ("table", "scan", f"a.{FORGERY}", "--warehouse", pipeline.warehouse),
        ("table", "scan", f"{db.name}.items", "--tag", FORGERY, "--warehouse", pipeline.warehouse),
    ):
        assert_escaped(run_inlet(*arguments).stderr)
