"""What a person sees: progress on a terminal, plain lines elsewhere, and a table's rows."""

import csv
import io
import re
from contextlib import closing

import pytest

from support.inlet import SUMMARY, run_inlet
from support.terminal import Terminal
from support.waiting import wait_until

ERASE_LINE = "\x1b[2K"


def test_a_terminal_shows_a_bar_then_a_live_line_then_the_summary(db, pipeline, link):
    db.create_items(rows=5000)
    pipeline.set_chunk_size(100)
    link.bytes_per_second = 50_000
    with closing(Terminal("run", pipeline.write())) as terminal:
        wait_until(lambda: re.search(r"\b[1-9]\d?%", terminal.output()), "a part-filled bar")
        link.bytes_per_second = None
        wait_until(lambda: terminal.output() and len(pipeline.table().rows()) == 5000, "the copy")
        db.add_items(range(6000, 7234))
        wait_until(lambda: "1,234 changes" in terminal.output(), "the live count of changes")

        assert terminal.interrupt() == 0
        assert ERASE_LINE in terminal.output()
        assert SUMMARY.findall(terminal.output()) == [("5,000", "1,234", "1")]
    pipeline.assert_in_sync()


def test_elsewhere_the_log_is_plain_and_only_the_summary_is_a_result(db, pipeline):
    db.create_items()
    result = pipeline.catch_up()

    assert "checkpoint 1 committed" in result.stderr
    assert not re.search("[\x1b\r]", result.stdout + result.stderr)
    [line] = result.stdout.splitlines()
    assert SUMMARY.match(line)


@pytest.fixture
def scan(db, pipeline):
    db.create_items(rows=0)
    db.insert("items", [(1, 'say "hi",\nthen go', 10), (2, "山", None), (3, "gone", 30)])
    pipeline.catch_up()
    db.execute("DELETE FROM items WHERE id = 3")
    pipeline.catch_up()

    def run(*flags, table="items"):
        name = f"{db.name}.{table}"
        return run_inlet("table", "scan", name, "--warehouse", pipeline.warehouse, *flags)

    return run


def test_scan_prints_a_table(scan):
    text = scan().succeeded().stdout
    assert re.search(r"id\W+name\W+stock", text)
    assert re.search(r"2\W+山", text)
    assert "gone" not in text


def test_scan_prints_csv(scan):
    header, *rows = csv.reader(io.StringIO(scan("--format", "csv").succeeded().stdout))
    assert header == ["id", "name", "stock"]
    assert sorted(rows) == [["1", 'say "hi",\nthen go', "10"], ["2", "山", ""]]


def test_scan_stops_at_its_limit(scan):
    assert len(scan("--format", "json", "--limit", "1").succeeded().stdout.splitlines()) == 1


def test_scan_names_a_table_that_is_not_there(scan):
    scan(table="itemz").failed(1, "itemz")


def test_a_name_cannot_forge_a_log_line(db, pipeline):
    db.create_items()
    pipeline.catch_up()
    db.execute("ALTER TABLE items ADD `a\nERROR \x1b[2J` INT")
    log = pipeline.catch_up().stderr
    assert r"a\nERROR \u{1b}[2J" in log
    assert "\x1b" not in log
