"""DDL that logs no rows puts a table out of step, and a backfill repairs it."""

import pytest

from support.resnapshot import back_in_step, copying_again, out_of_step, resnapshot, unreadable

ADD_DEFAULT = "ALTER TABLE {} ADD n INT DEFAULT 6"
RANGES = (
    "PARTITION BY RANGE (id)"
    " (PARTITION p0 VALUES LESS THAN (3), PARTITION p1 VALUES LESS THAN MAXVALUE)"
)
ROWLESS = {
    "defaulted": ADD_DEFAULT,
    "required": "ALTER TABLE {} ADD n INT NOT NULL",
    "generated_": "ALTER TABLE {} ADD n INT AS (stock + 1)",
    "rounded": "ALTER TABLE {} MODIFY price DECIMAL(6,1)",
    "rekeyed": "ALTER TABLE {} DROP PRIMARY KEY, ADD PRIMARY KEY (stock)",
    "part_dropped": "ALTER TABLE {} DROP PARTITION p0",
    "part_emptied": "ALTER TABLE {} TRUNCATE PARTITION p0",
    "part_swapped": "ALTER TABLE {} EXCHANGE PARTITION p0 WITH TABLE spare",
}


@pytest.fixture
def backfilling(pipeline):
    pipeline.settings["schema.change.backfill.delay"] = "1h"


@pytest.fixture
def rowless_changes(db, pipeline):
    """Copies a table for each change, and then makes the changes."""
    columns = "(id INT PRIMARY KEY, stock INT NOT NULL, price DECIMAL(6,2))"
    db.execute(f"CREATE TABLE spare {columns}", "INSERT INTO spare VALUES (0, 0, 0)")
    for name in ROWLESS:
        db.execute(f"CREATE TABLE {name} {columns} {RANGES if name.startswith('part') else ''}")
        db.insert(name, [(key, key * 10, "1.26") for key in range(1, 6)])
    pipeline.source["tables.exclude"] = f"{db.name}.spare"
    pipeline.catch_up()
    db.execute(*(statement.format(name) for name, statement in ROWLESS.items()))


def assert_repaired(db, pipeline):
    pipeline.assert_in_sync(*(name for name in ROWLESS if name != "rounded"))
    assert {float(row["price"]) for row in pipeline.table("rounded").rows()} == {1.3}


def create_shards(db, pipeline, count):
    shards = [f"items_{number}" for number in range(count)]
    for number, shard in enumerate(shards):
        db.create_items(shard, rows=0)
        db.add_items(range(number * 5, number * 5 + 5), shard)
    pipeline.add_route("items_[0-9]+", "items")
    return shards


def merged(db, shards):
    return [{"n": None, **row} for shard in shards for row in db.rows(shard)]


def test_with_backfills_declined_each_change_is_a_warning(db, pipeline, rowless_changes):
    pipeline.settings["schema.change.backfill"] = False
    log = pipeline.catch_up().stderr

    assert [name for name in ROWLESS if out_of_step(db, name) not in log] == []
    assert "inlet resnapshot" in log
    assert ": copying again" not in log
    assert {row["n"] for row in pipeline.table("defaulted").rows()} == {None}
    assert len(pipeline.table("part_dropped").rows()) == 5

    resnapshot(pipeline, r"\.*").succeeded()
    pipeline.catch_up()
    assert_repaired(db, pipeline)


@pytest.mark.all_servers
def test_each_table_is_copied_again(db, pipeline, backfilling, rowless_changes):
    log = pipeline.catch_up().stderr

    assert {name: log.count(copying_again(db, name)) for name in ROWLESS} == dict.fromkeys(
        ROWLESS, 1
    )
    assert_repaired(db, pipeline)

    db.execute(
        "UPDATE rekeyed SET stock = 11 WHERE id = 1",
        "UPDATE rekeyed SET id = 9 WHERE id = 2",
        "DELETE FROM rekeyed WHERE id = 3",
    )
    assert ": copying again" not in pipeline.catch_up().stderr
    pipeline.assert_in_sync("rekeyed")


def test_rows_that_only_a_wider_key_tells_apart_are_not_lost_in_silence(db, pipeline, backfilling):
    db.create_items()
    pipeline.catch_up()
    db.execute(
        "ALTER TABLE items DROP PRIMARY KEY, ADD PRIMARY KEY (id, stock)",
        "INSERT INTO items VALUES (1, 'twin', 11)",
    )
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_a_new_key_rolls_over_shards_and_soft_deleted_rows_stay(db, pipeline, backfilling):
    shards = create_shards(db, pipeline, 2)
    rule = {"projection": r"\*, __data_event_type__ AS op"}
    pipeline.add_transform("items_[01]", {**rule, "converter-after-transform": "SOFT_DELETE"})
    pipeline.catch_up()
    db.execute("DELETE FROM items_0 WHERE id = 1")
    for shard in shards:
        db.execute(f"ALTER TABLE {shard} DROP PRIMARY KEY, ADD PRIMARY KEY (id, stock)")
        pipeline.catch_up()
    db.execute("INSERT INTO items_1 VALUES (5, 'twin', 51)")
    pipeline.catch_up()

    table = pipeline.table()
    assert table.schema()["primaryKeys"] == ["id", "stock"]
    assert sorted(row["stock"] for row in table.rows()) == sorted([51, *range(0, 100, 10)])
    assert [row["id"] for row in table.rows() if row["op"] == "-D"] == [1]
    table.assert_found_by_key(table.rows(), at_most=4)


def test_ddl_that_changes_no_value_copies_nothing(db, pipeline, backfilling):
    db.create_items()
    pipeline.catch_up()
    db.execute(
        "ALTER TABLE items ADD note TEXT, ADD INDEX (stock)",
        "ALTER TABLE items MODIFY stock BIGINT, MODIFY name VARCHAR(300)",
        "ALTER TABLE items ALTER stock SET DEFAULT 1",
        f"ALTER TABLE items {RANGES}",
    )
    result = pipeline.catch_up()

    assert "out of step" not in result.stderr
    assert result.copied == 0
    pipeline.assert_in_sync()


def test_a_default_that_the_projection_leaves_out_copies_nothing(db, pipeline, backfilling):
    db.create_items()
    pipeline.add_transform("items", {"projection": "id, stock"})
    pipeline.catch_up()
    db.execute(ADD_DEFAULT.format("items"))
    assert copying_again(db) not in pipeline.catch_up().stderr


def test_ddl_that_rolls_over_many_shards_is_one_copy_after_the_last(db, pipeline, backfilling):
    shards = create_shards(db, pipeline, 16)
    db.create_items("beats", rows=0)

    def roll(part):
        for shard in part:
            db.execute(ADD_DEFAULT.format(shard))
        db.add_items([shards.index(part[0])], "beats")
        pipeline.wait_in_sync("beats")

    first = pipeline.follow()
    roll(shards[:1])
    roll(shards[1:8])
    first.kill()
    second = pipeline.follow()
    roll(shards[8:15])
    assert copying_again(db) not in first.log + second.log
    roll(shards[15:])
    second.wait_for_log(back_in_step(db))

    pipeline.table().assert_holds(merged(db, shards))
    assert (second.stop().stderr + pipeline.catch_up().stderr).count(copying_again(db)) == 1


def test_shards_that_never_get_the_ddl_are_waited_for_only_so_long(db, pipeline, backfilling):
    shards = create_shards(db, pipeline, 3)
    pipeline.catch_up()
    db.execute(ADD_DEFAULT.format(shards[0]))
    assert back_in_step(db) in pipeline.catch_up().stderr
    pipeline.table().assert_holds(merged(db, shards))

    run = pipeline.follow("-D", "schema.change.backfill.delay=300ms")
    db.execute(ADD_DEFAULT.format(shards[1]))
    run.wait_for_log(back_in_step(db))
    pipeline.table().assert_holds(merged(db, shards))


def test_a_change_to_a_shard_that_was_just_copied_again_is_not_missed(db, pipeline, backfilling):
    shards = create_shards(db, pipeline, 2)
    db.create_items("beats", rows=0)
    pipeline.catch_up()
    db.execute(*(ADD_DEFAULT.format(shard) for shard in shards))
    with unreadable(db, shards[1]):
        run = pipeline.start("-D", "schema.change.backfill.delay=300ms")
        run.wait_for_log(copying_again(db))
        db.add_items([1], "beats")
        pipeline.wait_in_sync("beats")
        db.execute(f"ALTER TABLE {shards[0]} ADD m INT DEFAULT 7")
    pipeline.wait_for_rows("items", [{"m": None, **row} for row in merged(db, shards)])


def test_a_truncate_takes_only_its_own_shards_rows(db, pipeline, backfilling):
    shards = create_shards(db, pipeline, 3)
    db.create_items("parts")
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.catch_up()
    snapshot = pipeline.table().snapshot_ids()[-1]
    db.execute(f"TRUNCATE {shards[1]}", "TRUNCATE parts")
    pipeline.catch_up()

    pipeline.table().assert_holds(db.rows(shards[0]) + db.rows(shards[2]))
    assert [len(rows) for rows in pipeline.table().versions_since(snapshot)] == [15, 10]
    pipeline.table("parts").assert_holds([])


@pytest.mark.parametrize("point", ["after-checkpoint-stored", "after-schema", "after-snapshot"])
def test_a_crash_after_the_ddl_does_not_forget_the_copy(db, pipeline, backfilling, point):
    db.create_items()
    pipeline.catch_up()
    db.execute(ADD_DEFAULT.format("items"))
    pipeline.crash(point)
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_the_warning_names_overwrite_for_a_table_that_needs_it(db, pipeline):
    pipeline.settings["schema.change.backfill"] = False
    db.execute("CREATE TABLE visits (page INT)", "INSERT INTO visits VALUES (1), (1)")
    pipeline.catch_up()
    db.execute(ADD_DEFAULT.format("visits"))
    log = pipeline.catch_up().stderr

    assert out_of_step(db, "visits") in log
    assert "--overwrite" in log
    pipeline.table("visits").assert_holds([{"page": 1, "n": None}] * 2)
