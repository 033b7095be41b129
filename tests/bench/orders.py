"""Generates orders, and changes to them, as SQL. The same size always gives the same data."""

import csv
import itertools
import random
import re
from array import array
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

KEY = "id"
COLUMNS = {
    "id": "BIGINT NOT NULL",
    "user_id": "INT NOT NULL",
    "shop_id": "INT NOT NULL",
    "status": "VARCHAR(16) NOT NULL",
    "amount": "DECIMAL(12,2) NOT NULL",
    "discount": "DECIMAL(12,2) NOT NULL",
    "quantity": "SMALLINT NOT NULL",
    "order_no": "VARCHAR(32) NOT NULL",
    "address": "VARCHAR(60) NOT NULL",
    "note": "VARCHAR(255)",
    "create_at": "DATETIME NOT NULL",
    "update_at": "DATETIME(3) NOT NULL",
}

INSERTS, UPDATES, DELETES = 6, 3, 1
CHANGES_PER_TRANSACTION = INSERTS + UPDATES + DELETES
ROWS_PER_BULK_INSERT = 2_000
MAX_TABLES = 100_000

SEED = 1
OPENING = datetime(2025, 1, 1)
STATUSES = ("CREATED", "PAID", "SHIPPED", "DONE", "CANCELLED")
CITIES = ("北京市", "上海市", "杭州市", "深圳市", "成都市", "武汉市", "南京市", "西安市")
DISTRICTS = ("东城区", "西湖区", "高新区", "江北区", "南山区", "滨海区", "新城区")
STREETS = ("人民路", "解放路", "建设路", "文化路", "和平路", "长江路", "学院路", "花园路")
NOTES = ("leave at the door", "call on arrival", "gift wrap", "请放快递柜", "工作日送货")
SHARE_WITH_NOTE = 0.1


def create_table(table: str) -> str:
    columns = ", ".join(f"{name} {definition}" for name, definition in COLUMNS.items())
    return f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({KEY}));"


def flink_type(column: str, lengths: bool = True) -> str:
    kind = re.sub(r"DATETIME(?!\()", "DATETIME(0)", COLUMNS[column]).replace(
        "DATETIME", "TIMESTAMP"
    )
    return kind if lengths else re.sub(r"VARCHAR\(\d+\)", "STRING", kind)


def rows() -> Iterator[dict[str, object]]:
    """Orders without end, in the form that `inlet plugin test` reads."""
    chance = random.Random(SEED)
    for key in itertools.count(1):
        [texts] = csv.reader([_order(chance, key)[1:-1]], quotechar="'")
        yield {
            name: None if text == "NULL" else int(text) if "INT" in kind else text
            for (name, kind), text in zip(COLUMNS.items(), texts, strict=True)
        }


def bulk_inserts(table: str, count: int) -> Iterator[str]:
    chance = random.Random(SEED)
    for first in range(1, count + 1, ROWS_PER_BULK_INSERT):
        yield _insert(chance, table, range(first, min(first + ROWS_PER_BULK_INSERT, count + 1)))


def random_text(length: int) -> str:
    return random.Random(SEED).randbytes(length // 2).hex()


def small_tables(tables: list[str], count: int) -> Iterator[str]:
    chance = random.Random(SEED)
    for number, table in enumerate(tables):
        yield create_table(table)
        yield _insert(chance, table, range(number, count * MAX_TABLES, MAX_TABLES))


def insert_for_user(chance: random.Random, table: str, key: int, user: int) -> str:
    _, _, rest = _order(chance, user).split(",", 2)
    return f"INSERT INTO {table} VALUES ({key},{user},{rest};"


def transactions(shards: list[str], count: int) -> Iterator[str]:
    """Fills empty tables. Updates and deletes pick evenly among the orders that exist."""
    chance = random.Random(SEED)
    live = array("q")
    for number in range(count):
        new = range(number * INSERTS + 1, (number + 1) * INSERTS + 1)
        live.extend(new)
        updated = chance.sample(live, UPDATES)
        deleted = [_remove_any(chance, live) for _ in range(DELETES)]
        statements = [_insert(chance, _shard_of(shards, new[0]), new)]
        # MySQL doesn't log an update that changes nothing, so each one moves update_at.
        change = (
            f"status = '{chance.choice(STATUSES)}',"
            f" update_at = update_at + INTERVAL {chance.randrange(1, 10**7)}000 MICROSECOND"
        )
        for shard, condition in _conditions(shards, updated):
            statements.append(f"UPDATE {shard} SET {change} WHERE {condition};")
        for shard, condition in _conditions(shards, deleted):
            statements.append(f"DELETE FROM {shard} WHERE {condition};")
        yield f"BEGIN; {' '.join(statements)} COMMIT;"


def _shard_of(shards: list[str], key: int) -> str:
    """A transaction's new orders share a shard."""
    return shards[(key - 1) // INSERTS % len(shards)]


def _conditions(shards: list[str], keys: Iterable[int]) -> Iterator[tuple[str, str]]:
    by_shard: dict[str, list[str]] = {}
    for key in keys:
        by_shard.setdefault(_shard_of(shards, key), []).append(str(key))
    return ((shard, f"{KEY} IN ({','.join(found)})") for shard, found in by_shard.items())


def _remove_any(chance: random.Random, keys: "array[int]") -> int:
    index = chance.randrange(len(keys))
    keys[index], keys[-1] = keys[-1], keys[index]
    return keys.pop()


def _insert(chance: random.Random, table: str, keys: range) -> str:
    return f"INSERT INTO {table} VALUES {','.join(_order(chance, key) for key in keys)};"


def _order(chance: random.Random, key: int) -> str:
    below, pick = chance.randrange, chance.choice
    created = OPENING + timedelta(seconds=key // 4)
    updated = created + timedelta(milliseconds=below(3_600_000))
    address = f"{pick(CITIES)}{pick(DISTRICTS)}{pick(STREETS)}{below(1, 1000)}号{below(1, 3000)}室"
    note = f"'{pick(NOTES)}'" if chance.random() < SHARE_WITH_NOTE else "NULL"
    return (
        f"({key},{below(1, 5_000_000)},{below(1, 20_000)},'{pick(STATUSES)}',"
        f"{below(100, 500_000) / 100:.2f},{below(5_000) / 100:.2f},{below(1, 10)},"
        f"'{chance.getrandbits(128):032x}','{address}',{note},'{created}','{updated}')"
    )
