"""GTID sets with gaps, tags, several servers and several domains."""

from contextlib import closing

import pytest

from support.mysql import GTID_FLAGS
from support.pipeline import Pipeline
from support.values import assert_same_rows, replay

# What these tests add to a server's set would stay for all later ones.
pytestmark = pytest.mark.own_server(*GTID_FLAGS)

ELSEWHERE = "3e11fa47-71ca-11e1-9e33-c80aa9429562"
GTID_SET = "scan.startup.specific-offset.gtid-set"


def add_item_as(db, gtid, number):
    db.execute(f"SET gtid_next = '{gtid}'")
    db.add_items([number])
    db.execute("SET gtid_next = 'AUTOMATIC'")


@pytest.fixture
def ids_after(db, oracles, tmp_path):
    """What a second pipeline takes when it starts after a GTID set."""

    def read(gtid_set):
        (tmp_path / "second").mkdir()
        with closing(Pipeline(tmp_path / "second", db, oracles)) as second:
            second.source.update({"scan.startup.mode": "specific-offset", GTID_SET: gtid_set})
            second.catch_up()
            return sorted(row["id"] for row in second.table().rows())

    return read


@pytest.mark.mysql_only
def test_gaps_in_the_stored_set_are_read_when_they_fill(db, pipeline):
    db.create_items(rows=0)
    pipeline.keep_changelog()
    pipeline.catch_up()
    for numbers in ([1, 2, 3, 4, 7], [9, 5, 2**62], [6, 8]):
        for number in numbers:
            add_item_as(db, f"{ELSEWHERE}:{number}", number % 1000)
        # Operators skip a transaction on a replica with an empty one.
        db.execute(f"SET gtid_next = '{ELSEWHERE}:{100 + numbers[0]}'", "BEGIN", "COMMIT")
        db.execute("SET gtid_next = 'AUTOMATIC'")
        assert pipeline.catch_up().applied == len(numbers)
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


@pytest.mark.servers("8.4", "9")
def test_tagged_gtids_are_copied_past_followed_stored_and_started_from(db, pipeline, ids_after):
    db.create_items(rows=0)
    add_item_as(db, "AUTOMATIC:before", 1)
    pipeline.keep_changelog()
    run = pipeline.follow()
    add_item_as(db, "AUTOMATIC:ops", 2)
    db.add_items([3])
    pipeline.wait_in_sync()
    run.stop()
    middle = db.position()[2]

    # Tags ignore case, and numbers in their events take from one to nine bytes.
    gtids = ["AUTOMATIC:OPS", f"AUTOMATIC:_{'t' * 31}"]
    gtids += [f"{ELSEWHERE}:far:{number}" for number in (300, 70_000, 2**62)]
    for number, gtid in enumerate(gtids, 4):
        with db.compressing():
            add_item_as(db, gtid, number)
        db.execute("FLUSH BINARY LOGS")
        assert pipeline.catch_up().applied == 1
    assert ids_after(middle) == [4, 5, 6, 7, 8]

    db.purge_binlogs()
    add_item_as(db, "AUTOMATIC:ops", 9)
    assert pipeline.catch_up().applied == 1
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


@pytest.mark.only_on("mariadb")
def test_each_domain_of_mariadb_has_its_own_place(db, pipeline, ids_after):
    def add_item_in(domain, server_id, number):
        with db.setting("gtid_domain_id", domain), db.setting("server_id", server_id):
            db.add_items([number])

    db.create_items(rows=0)
    add_item_in(7, 1, 1)
    pipeline.keep_changelog()
    pipeline.catch_up()
    middle = db.position()[2]
    for number, (domain, server_id) in enumerate([(7, 1), (0, 5), (2**32 - 1, 1), (7, 9)], 2):
        add_item_in(domain, server_id, number)
        assert pipeline.catch_up().applied == 1

    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))
    assert ids_after(middle) == [2, 3, 4, 5]


@pytest.mark.mysql_only
@pytest.mark.own_server("--gtid-mode=OFF")
def test_gtids_are_turned_on_under_a_running_pipeline(db, pipeline):
    db.create_items()
    pipeline.keep_changelog()
    run = pipeline.follow()
    db.execute("SET GLOBAL enforce_gtid_consistency = ON")
    for number, mode in enumerate(["OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"], 4):
        db.execute(f"SET GLOBAL gtid_mode = {mode}")
        db.add_items([number])
        pipeline.wait_in_sync()
    run.stop()
    db.add_items([7])

    assert pipeline.catch_up().applied == 1
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))
