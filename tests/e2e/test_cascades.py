"""InnoDB logs no rows for what a foreign key's action changes, and the lake gets them anyway."""

from contextlib import closing

import pytest

from support.database import Database
from support.outcomes import assert_selects, assert_settled, follow_fix
from support.resnapshot import back_in_step, copying_again
from support.values import assert_same_rows, replay
from support.verify import Verification

CASCADE = "ON DELETE CASCADE ON UPDATE CASCADE"
SET_NULL = "ON DELETE SET NULL ON UPDATE SET NULL"
SOFT_DELETE = {
    "projection": r"\*, __data_event_type__ AS op",
    "converter-after-transform": "SOFT_DELETE",
}
FAMILY = ("users", "orders", "parts", "notes")


def create_child(db, table, parent, actions=CASCADE):
    """Row n refers to row n of the parent."""
    db.execute(
        f"CREATE TABLE {table} (id INT PRIMARY KEY, up INT,"
        f" FOREIGN KEY (up) REFERENCES {parent} (id) {actions})"
    )
    db.insert(table, [(number, number) for number in (1, 2, 3)])


@pytest.fixture
def family(db):
    db.create_items("users")
    create_child(db, "orders", "users")
    create_child(db, "parts", "orders")
    create_child(db, "notes", "parts", SET_NULL)


def capture(pipeline, *tables):
    pipeline.source["tables"] = ",".join(f"{pipeline.database.name}.{name}" for name in tables)


@pytest.mark.all_servers
@pytest.mark.parametrize("captured", [FAMILY, ("parts", "notes"), ("notes",)], ids="+".join)
def test_a_delete_reaches_every_level(db, pipeline, family, captured):
    capture(pipeline, *captured)
    pipeline.catch_up()
    db.execute("DELETE FROM users WHERE id = 1")
    pipeline.catch_up()

    pipeline.assert_in_sync(*captured)
    assert_settled(pipeline)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE users SET id = 9 WHERE id = 1",
        "UPDATE parts SET id = 9 WHERE id = 1",
        "REPLACE INTO users VALUES (1, 'again', 0)",
        "INSERT INTO users VALUES (1, '', 0) ON DUPLICATE KEY UPDATE id = 9",
        "DELETE users FROM users JOIN orders ON orders.up = users.id WHERE orders.id = 2",
    ],
)
def test_each_statement_that_sets_off_an_action(db, pipeline, family, statement):
    pipeline.catch_up()
    db.execute(statement)
    pipeline.catch_up()
    pipeline.assert_in_sync(*FAMILY)


def test_a_replace_that_is_logged_as_an_update_has_still_deleted(db, pipeline):
    db.create_items("users")
    create_child(db, "orders", "users", "ON DELETE CASCADE")
    capture(pipeline, "orders")
    pipeline.catch_up()
    db.execute("REPLACE INTO users VALUES (1, 'again', 0)")
    pipeline.catch_up()
    pipeline.assert_in_sync("orders")


@pytest.mark.parametrize("image", ["FULL", "MINIMAL"])
def test_an_update_goes_down_through_keys_that_are_not_the_parents_own(db, pipeline, image):
    db.execute(
        "CREATE TABLE lands (id INT PRIMARY KEY, note TEXT, code CHAR(2) UNIQUE)",
        "CREATE TABLE towns (code CHAR(2), town INT, PRIMARY KEY (code, town),"
        f" FOREIGN KEY (code) REFERENCES lands (code) {CASCADE})",
        "CREATE TABLE roads (id INT, code CHAR(2), town INT, PRIMARY KEY (id, code),"
        f" FOREIGN KEY (code, town) REFERENCES towns (code, town) {CASCADE})",
        "INSERT INTO lands VALUES (1, '', 'aa'), (2, '', 'bb')",
        "INSERT INTO towns VALUES ('aa', 1), ('bb', 1)",
        "INSERT INTO roads VALUES (1, 'aa', 1), (2, 'bb', 1)",
    )
    capture(pipeline, "towns", "roads")
    pipeline.catch_up()
    with db.setting("binlog_row_image", image):
        db.execute("UPDATE lands SET code = 'cc' WHERE id = 1")
    pipeline.catch_up()
    pipeline.assert_in_sync("towns", "roads")


def test_a_tree_loses_its_whole_branch(db, pipeline):
    db.execute(
        "CREATE TABLE tree (id INT PRIMARY KEY, up INT,"
        " FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)",
        "INSERT INTO tree VALUES (1, NULL), (2, 1), (3, 2), (4, NULL)",
    )
    pipeline.follow()
    db.execute("DELETE FROM tree WHERE id = 1")
    pipeline.wait_in_sync("tree")


def test_the_parent_may_be_in_another_database(db, pipeline):
    with closing(Database(db.server, f"{db.name}_people")) as people:
        people.create_items("users")
        create_child(db, "orders", f"{people.name}.users")
        pipeline.follow()
        people.execute("DELETE FROM users WHERE id = 1")
    pipeline.wait_in_sync("orders")


@pytest.mark.parametrize("is_live", [False, True], ids=["stopped", "live"])
@pytest.mark.parametrize(
    "statements",
    [
        ["ALTER TABLE orders ADD FOREIGN KEY (up) REFERENCES users (id) ON DELETE CASCADE", "{}"],
        [
            "ALTER TABLE orders ADD CONSTRAINT k FOREIGN KEY (up) REFERENCES users (id)"
            " ON DELETE SET NULL",
            "{}",
            "ALTER TABLE orders DROP FOREIGN KEY k",
        ],
        [
            "ALTER TABLE orders ADD FOREIGN KEY (up) REFERENCES users (id) ON DELETE CASCADE",
            "RENAME TABLE users TO people",
            "DELETE FROM people WHERE id = 1",
        ],
    ],
    ids=["added", "added-and-dropped", "parent-renamed"],
)
def test_keys_are_followed_as_they_change(db, pipeline, statements, is_live):
    db.create_items("users")
    create_child(db, "orders", "users", "")
    db.execute("ALTER TABLE orders DROP FOREIGN KEY orders_ibfk_1")
    capture(pipeline, "orders")
    run = pipeline.follow()
    if not is_live:
        run.stop()
    db.execute(*(text.format("DELETE FROM users WHERE id = 1") for text in statements))
    if not is_live:
        pipeline.catch_up()
    pipeline.wait_in_sync("orders")


def test_a_key_that_is_dropped_before_the_next_start_has_still_acted(db, pipeline, family):
    capture(pipeline, "parts")
    pipeline.catch_up()
    db.execute(
        "DELETE FROM users WHERE id = 1", "ALTER TABLE orders DROP FOREIGN KEY orders_ibfk_1"
    )
    pipeline.catch_up()
    pipeline.assert_in_sync("parts")


def test_a_child_that_is_made_while_it_runs(db, pipeline):
    db.create_items("users")
    pipeline.follow()
    create_child(db, "orders", "users")
    db.execute("DELETE FROM users WHERE id = 1")
    pipeline.wait_in_sync("users", "orders")


def test_an_action_in_an_xa_transaction_counts_from_its_commit(db, pipeline, family, xa):
    capture(pipeline, "orders")
    pipeline.catch_up()
    xa.prepare("'x'", "DELETE FROM users WHERE id = 1")
    pipeline.catch_up()
    xa.commit("'x'")
    pipeline.catch_up()
    pipeline.assert_in_sync("orders")


@pytest.mark.parametrize("way", ["statement", "compressed"])
def test_the_parents_delete_may_be_logged_in_another_form(db, pipeline, family, way):
    capture(pipeline, "parts")
    pipeline.catch_up()
    with db.compressing() if way == "compressed" else db.setting("binlog_format", "STATEMENT"):
        db.execute("DELETE FROM users WHERE id = 1")
    pipeline.catch_up()
    pipeline.assert_in_sync("parts")


def test_soft_delete_marks_the_children_and_keeps_earlier_marks(db, pipeline, family):
    pipeline.add_transform(r"\.*", SOFT_DELETE)
    pipeline.catch_up()
    db.execute("DELETE FROM parts WHERE id = 3", "DELETE FROM users WHERE id = 1")
    pipeline.catch_up()
    db.execute("DELETE FROM users WHERE id = 2")
    pipeline.catch_up()

    def marks(table):
        return {row["id"]: row["op"] == "-D" for row in pipeline.table(table).rows()}

    assert marks("orders") == {1: True, 2: True, 3: False}
    assert marks("parts") == {1: True, 2: True, 3: True}
    assert_selects(pipeline, "notes", "id up")
    assert not any(marks("notes").values())
    Verification(pipeline).assert_equal()


def test_ignore_delete_keeps_the_children(db, pipeline, family):
    pipeline.add_transform(r"\.*", {"converter-after-transform": "IGNORE_DELETE"})
    pipeline.catch_up()
    orders = db.rows("orders")
    db.execute("DELETE FROM users WHERE id = 1")
    pipeline.catch_up()

    pipeline.table("orders").assert_holds(orders)
    pipeline.assert_in_sync("notes")


def test_a_changelog_has_the_deletes_and_updates_and_nothing_else(db, pipeline, family):
    pipeline.keep_changelog()
    pipeline.catch_up()
    db.execute("DELETE FROM users WHERE id = 1")
    pipeline.catch_up()

    for table, kinds in {"parts": ["-D"], "notes": ["-U", "+U"]}.items():
        changes = pipeline.table(table).changelog()
        assert [kind for kind, _ in changes[3:]] == kinds
        assert_same_rows(replay(changes, ["id"]), db.rows(table))


def test_a_row_that_an_action_moves_leaves_its_filter_and_partition(db, pipeline, family):
    pipeline.add_transform("notes", {"filter": "up IS NOT NULL"})
    pipeline.add_transform("orders", {"projection": r"\*", "partition-keys": "up"})
    pipeline.catch_up()
    db.execute("UPDATE users SET id = 9 WHERE id = 1", "UPDATE parts SET id = 9 WHERE id = 2")
    pipeline.catch_up()

    pipeline.assert_in_sync("orders")
    assert_selects(pipeline, "notes", "id up", "SELECT * FROM notes WHERE up IS NOT NULL")


def test_one_shards_cascade_leaves_the_other_shards_rows(db, pipeline):
    db.create_items("users")
    create_child(db, "orders_0", "users")
    db.execute("CREATE TABLE orders_1 LIKE orders_0", "INSERT INTO orders_1 VALUES (4, 1)")
    pipeline.add_route("orders_[01]", "orders")
    pipeline.catch_up()
    db.execute("DELETE FROM users WHERE id = 1")
    pipeline.catch_up()
    pipeline.table("orders").assert_holds(db.rows("orders_0") + db.rows("orders_1"))


def test_a_child_without_a_key_ends_equal(db, pipeline):
    db.create_items("users")
    db.execute(
        f"CREATE TABLE visits (up INT, FOREIGN KEY (up) REFERENCES users (id) {CASCADE})",
        "INSERT INTO visits VALUES (1), (1), (2)",
    )
    pipeline.catch_up()
    db.execute("DELETE FROM users WHERE id = 1")
    if (result := pipeline.attempt()).code:
        follow_fix(pipeline, result.failed(1, "visits"))
    pipeline.assert_in_sync("users", "visits")


def test_changes_that_set_off_no_action_copy_nothing(db, pipeline, family):
    pipeline.catch_up()
    db.add_items([4], "users")
    db.execute("UPDATE users SET stock = 0", "DELETE FROM notes WHERE id = 1")
    with db.setting("foreign_key_checks", 0):
        db.execute("DELETE FROM users WHERE id = 1")

    assert_settled(pipeline)
    pipeline.assert_in_sync(*FAMILY)


def test_a_parent_that_is_deleted_from_all_day_costs_few_copies(db, pipeline):
    db.create_items("users", rows=9)
    create_child(db, "orders", "users")
    db.insert("orders", [(number, number) for number in range(4, 10)])
    run = pipeline.follow()
    db.execute("DELETE FROM users WHERE id = 1")
    run.wait_for_log(back_in_step(db, "orders"))
    for number in range(2, 9):
        db.execute(f"DELETE FROM users WHERE id = {number}")
        pipeline.wait_in_sync("users")
    run.kill()
    assert run.log.count(copying_again(db, "orders")) <= 2

    pipeline.catch_up()
    pipeline.assert_in_sync("orders")


def test_a_generated_column_follows_the_column_that_an_action_sets(db, pipeline):
    db.create_items("users")
    create_child(db, "orders", "users", "ON DELETE SET NULL")
    db.execute("ALTER TABLE orders ADD next INT AS (up + 1) VIRTUAL")
    pipeline.add_transform("orders", {"projection": "id, next"})
    pipeline.catch_up()
    db.execute("DELETE FROM users WHERE id = 1")
    pipeline.catch_up()
    assert_selects(pipeline, "orders", "id next")


def test_a_child_follows_while_its_parent_is_paused(db, pipeline, family):
    pipeline.add_transform("users", {"projection": r"\*, 100 / stock AS share"})
    pipeline.catch_up()
    db.execute("UPDATE users SET stock = 0 WHERE id = 3", "DELETE FROM users WHERE id = 1")
    pipeline.attempt().failed(1, "users is paused")
    pipeline.assert_in_sync(*FAMILY[1:])


def test_the_parent_may_belong_to_another_process(db, pipeline, family):
    for _ in range(2):
        for shard in ("1/2", "2/2"):
            pipeline.catch_up("--shard", shard)
        db.execute("DELETE FROM users WHERE id = 1")
    pipeline.assert_in_sync(*FAMILY)
