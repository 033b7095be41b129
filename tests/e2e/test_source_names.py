"""Names in any script and any case."""

from contextlib import closing

import pytest

from support.database import Database
from support.pipeline import Pipeline

TABLES = {
    "订单": "金额",
    "Заказы": "Сумма",
    "طلبات": "مبلغ",
    "ऑर्डर": "राशि",
    "Straße İ": "größe in m²",
    "order-items": "select",
    "表" * 40: "列" * 64,
}


@pytest.mark.all_servers
def test_names_in_any_script_are_copied_followed_and_altered(server, db, oracles, tmp_path):
    with (
        closing(Database(server, f"{db.name}_商店")) as shop,
        closing(Pipeline(tmp_path, shop, oracles)) as pipeline,
    ):
        for table, column in TABLES.items():
            shop.execute(f"CREATE TABLE `{table}` (`编号` INT PRIMARY KEY, `{column}` INT)")
            shop.insert(table, [(1, 10), (2, 20)])
        pipeline.set_chunk_size(1)
        pipeline.catch_up()
        for table, column in TABLES.items():
            shop.execute(f"UPDATE `{table}` SET `{column}` = 0", f"ALTER TABLE `{table}` ADD ñ INT")
            shop.insert(table, [(3, 30, 300)])
        shop.execute("CREATE TABLE 新しい表 (κλειδί INT PRIMARY KEY, 이름 INT)")
        # Column names ignore case, in every script.
        shop.execute("ALTER TABLE 新しい表 MODIFY ΚΛΕΙΔΊ INT COMMENT 'x', ADD я INT")
        shop.execute("ALTER TABLE 新しい表 MODIFY κλειδί INT, MODIFY я BIGINT")
        shop.insert("新しい表", [(1, 2, 3)])

        pipeline.catch_up()
        pipeline.assert_in_sync(*TABLES, "新しい表")


def test_statements_come_in_the_character_set_of_their_session(db, pipeline):
    # In sjis and gbk, a character's second byte may be that of a backslash or a backtick.
    names = {"latin1": "größe", "cp1251": "цена", "sjis": "表チ", "gbk": "乗山"}
    db.create_items()
    pipeline.catch_up()
    for charset, name in names.items():
        db.execute(f"SET NAMES {charset}")
        for statement in (
            f"CREATE TABLE `{name}` (id INT PRIMARY KEY COMMENT '{name[0]}')",
            f"ALTER TABLE `{name}` ADD `{name}` INT",
            f"INSERT INTO `{name}` VALUES (1, 2)",
        ):
            db.query(statement.encode(charset))
    db.execute("SET NAMES utf8mb4")

    pipeline.catch_up()
    pipeline.assert_in_sync(*names.values())


def test_names_that_differ_in_case_are_two_tables(db, pipeline):
    db.create_items("items")
    db.create_items("Items")
    pipeline.catch_up()
    db.execute("DELETE FROM Items WHERE id = 1", "ALTER TABLE Items ADD note INT")
    db.add_items([4])

    assert pipeline.catch_up().applied == 2
    pipeline.assert_in_sync("items", "Items")


@pytest.mark.own_server("--lower-case-table-names=1")
def test_a_server_that_ignores_case_is_followed_in_any_spelling(db, pipeline):
    shop = db.name.upper()
    db.create_items("Items")
    db.create_items("Заказы")
    pipeline.source["tables"] = rf"{shop}.ITEMS, {shop}.ЗАКАЗЫ, {shop}.Part\.*"
    pipeline.settings["schema.change.behavior"] = "evolve"
    pipeline.catch_up()
    db.execute(
        f"ALTER TABLE {shop}.iTeMs ADD note INT",
        "INSERT INTO ITEMS VALUES (4, 'four', 40, 1)",
        "ALTER TABLE зАКАЗЫ ADD note INT",
        "UPDATE ЗАКАЗЫ SET note = id",
        f"USE {shop}",
        "CREATE TABLE PARTS LIKE Items",
        "INSERT INTO Parts SELECT * FROM items",
        "TRUNCATE pARTS",
        "INSERT INTO parts VALUES (9, 'nine', 90, 2)",
    )

    pipeline.catch_up()
    assert pipeline.lake_tables() == {"items", "заказы", "parts"}
    pipeline.assert_in_sync("items", "заказы", "parts")

    with db.setting("binlog_format", "STATEMENT"):
        db.execute("DELETE FROM ITEMS")
    pipeline.attempt().failed(1, "binlog_format")
