"""Rows that the server logs and then rolls back.

MariaDB does so in a transaction that has also written a table that can't roll back. MySQL logs
the savepoints, and in row format drops the rows.
"""

import random
import signal
from contextlib import contextmanager

import pytest

from support.seeds import seeds
from support.values import assert_same_rows, replay


@pytest.fixture(autouse=True)
def copied(db, pipeline):
    db.create_items()
    db.execute("CREATE TABLE journal (id INT AUTO_INCREMENT PRIMARY KEY) ENGINE = MyISAM")
    pipeline.keep_changelog()
    pipeline.catch_up()


@contextmanager
def mixed_transaction(db, ending="COMMIT"):
    # With GTIDs, MySQL allows the write to MyISAM only before the others.
    db.execute("BEGIN", "INSERT INTO journal VALUES ()")
    yield
    db.execute(ending)


def assert_delivered_once(db, pipeline):
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))
    pipeline.assert_in_sync("journal")


@pytest.mark.all_servers
def test_rows_after_a_rolled_back_savepoint_never_arrive(db, pipeline):
    start = db.position()
    with mixed_transaction(db):
        db.add_items([4])
        db.execute("SAVEPOINT half", "DELETE FROM items", "ROLLBACK TO half")
        db.add_items([5])
    logged = "ROLLBACK TO" if db.server.is_mariadb else "SAVEPOINT"
    assert any(logged in text for _, text in db.events_since(start))
    with mixed_transaction(db, "ROLLBACK"):
        db.execute("DELETE FROM items")
    db.execute("BEGIN", "DELETE FROM items", "CREATE TEMPORARY TABLE brief (id INT)", "ROLLBACK")

    assert pipeline.catch_up().applied == 4
    assert_delivered_once(db, pipeline)


@pytest.mark.all_servers
def test_a_savepoint_may_come_before_the_first_row(db, pipeline):
    db.execute("BEGIN", "SAVEPOINT first", "INSERT INTO journal VALUES ()")
    db.execute("DELETE FROM items", "ROLLBACK TO first")
    db.add_items([4])
    db.execute("COMMIT")

    assert pipeline.catch_up().applied == 2
    assert_delivered_once(db, pipeline)


@pytest.mark.only_on("mariadb")
@pytest.mark.parametrize(
    ("made", "used"), [("Half", "hALF"), ("`a``b`", "`A``B`"), ("`Été`", "`éTÉ`")]
)
def test_names_match_as_the_server_matches_them(db, pipeline, made, used):
    with mixed_transaction(db):
        db.add_items([4])
        db.execute(f"SAVEPOINT {made}")
        db.add_items([5])
        db.execute("SAVEPOINT later", "DELETE FROM items", f"ROLLBACK TO {used}")

    assert pipeline.catch_up().applied == 2
    assert_delivered_once(db, pipeline)


@pytest.mark.servers("mariadb", "mariadb-11.8")
def test_an_accent_tells_names_apart_only_where_the_server_says_so(db, pipeline):
    with mixed_transaction(db):
        db.add_items([4])
        db.execute("SAVEPOINT e")
        db.add_items([5])
        db.execute("SAVEPOINT `é`", "DELETE FROM items", "ROLLBACK TO e")

    assert len(db.rows("items")) == (5 if db.server.version == "mariadb" else 4)
    pipeline.catch_up()
    assert_delivered_once(db, pipeline)


@pytest.mark.all_servers
@pytest.mark.parametrize("seed", seeds(1))
def test_random_nests_of_savepoints(db, pipeline, seed):
    chance = random.Random(seed)

    def write_some():
        with mixed_transaction(db, chance.choice(["COMMIT"] * 5 + ["ROLLBACK"])):
            names = []
            for _ in range(25):
                name, key, roll = chance.choice("abc"), chance.randrange(12), chance.random()
                if roll < 0.25:
                    db.execute(f"SAVEPOINT {name}")
                    names = [*(other for other in names if other != name), name]
                elif roll < 0.45 and name in names:
                    db.execute(f"ROLLBACK TO {name}")
                    del names[names.index(name) + 1 :]
                elif roll < 0.5 and name in names:
                    db.execute(f"RELEASE SAVEPOINT {name}")
                    del names[names.index(name) :]
                elif roll < 0.6:
                    db.execute(f"DELETE FROM items WHERE id = {key}")
                else:
                    db.execute(
                        f"INSERT INTO items VALUES ({key}, '{name}', 0)"
                        " ON DUPLICATE KEY UPDATE stock = stock + 1"
                    )

    for _ in range(15):
        write_some()
        with db.compressing():
            write_some()
    pipeline.catch_up()
    assert_delivered_once(db, pipeline)


@pytest.mark.all_servers
def test_checkpoints_crashes_and_cuts_publish_no_rolled_back_row(db, pipeline, link):
    with mixed_transaction(db):
        db.add_wide_items(range(10, 8000))
        db.execute("SAVEPOINT undone")
        db.add_wide_items(range(100_000, 108_000))
        db.execute("ROLLBACK TO undone", "SAVEPOINT kept")
        db.add_wide_items(range(8000, 16_000))
    link.cut_after(2_500_000)
    crashed = pipeline.attempt(
        "-D", "execution.checkpointing.interval=10ms", env={"INLET_CRASH_AT": "after-snapshot:2"}
    )
    assert crashed.code == -signal.SIGABRT

    pipeline.catch_up()
    assert link.cuts == 1
    assert len(pipeline.table().changelog()) == len(db.rows("items"))
    assert_delivered_once(db, pipeline)


@pytest.mark.only_on("mariadb")
def test_a_rollback_that_nothing_foretold_is_healed_if_rows_have_gone_on(db, pipeline):
    db.execute("BEGIN")
    db.add_wide_items(range(10, 15_000))
    db.execute("CREATE TEMPORARY TABLE brief (id INT)", "ROLLBACK")
    db.add_items([4])
    assert "rolled back" in pipeline.catch_up().stderr
    pipeline.assert_in_sync()
