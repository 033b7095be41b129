"""Tables that foreign keys join, and statements that change their rows without logging them.

`{own}` is a captured database, and `{other}` one that isn't. `{a}`, `{b}` and `{n}` are numbers.
"""

from random import Random

_BOTH = "ON DELETE CASCADE ON UPDATE CASCADE"
_RANGES = "PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (5), {rest})"
_REST = "PARTITION p1 VALUES LESS THAN MAXVALUE"

_TABLES = [
    "CREATE DATABASE {own}",
    "CREATE TABLE {other}.regions (id INT PRIMARY KEY)",
    "CREATE TABLE {own}.customers (id INT PRIMARY KEY, region INT, code INT UNIQUE, active BOOL,"
    f" FOREIGN KEY (region) REFERENCES {{other}}.regions (id) {_BOTH})",
    "CREATE TABLE {own}.orders (id INT PRIMARY KEY, customer INT,"
    f" CONSTRAINT placed_by FOREIGN KEY (customer) REFERENCES customers (id) {_BOTH})",
    "CREATE TABLE {own}.items (`order` INT, line INT, PRIMARY KEY (`order`, line),"
    f" FOREIGN KEY (`order`) REFERENCES orders (id) {_BOTH})",
    "CREATE TABLE {own}.notes (id INT PRIMARY KEY, `order` INT, line INT, code INT,"
    " FOREIGN KEY (`order`, line) REFERENCES items (`order`, line)"
    " ON DELETE SET NULL ON UPDATE CASCADE,"
    " FOREIGN KEY (code) REFERENCES customers (code) ON DELETE SET NULL ON UPDATE SET NULL)",
    "CREATE TABLE {own}.staff (id INT PRIMARY KEY, boss INT,"
    " FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE CASCADE)",
    "CREATE TABLE {own}.visits (customer INT,"
    f" FOREIGN KEY (customer) REFERENCES customers (id) {_BOTH})",
    f"CREATE TABLE {{own}}.days (id INT PRIMARY KEY, total INT) {_RANGES.format(rest=_REST)}",
    "CREATE TABLE {own}.spare (id INT PRIMARY KEY, total INT)",
    "CREATE TABLE {own}.prices (id INT PRIMARY KEY, price INT)",
    "CREATE TABLE {own}.old_prices LIKE {own}.prices",
]
_ROWS = [
    "INSERT IGNORE INTO {other}.regions VALUES ({a}), ({b})",
    "INSERT IGNORE INTO {own}.customers VALUES ({a}, {b}, {a}, 1), ({b}, {a}, {b}, 0)",
    "INSERT IGNORE INTO {own}.orders VALUES ({a}, {b}), ({b}, {b})",
    "INSERT IGNORE INTO {own}.items VALUES ({a}, 1), ({a}, 2), ({b}, 1)",
    "INSERT IGNORE INTO {own}.notes VALUES ({a}, {a}, 1, {b}), ({b}, {b}, 1, {a})",
    "INSERT IGNORE INTO {own}.staff VALUES ({a}, NULL), ({b}, {a}), ({n}, {b})",
    "INSERT IGNORE INTO {own}.visits VALUES ({a}), ({a})",
    "INSERT IGNORE INTO {own}.days VALUES ({a}, {n}), ({b}, {n})",
    "REPLACE INTO {own}.prices VALUES ({a}, {n})",
    "REPLACE INTO {own}.old_prices VALUES ({b}, {n})",
]
_CASCADES = [
    ["DELETE FROM {other}.regions WHERE id = {a}"],
    ["UPDATE {other}.regions SET id = {n} WHERE id = {a}"],
    ["DELETE FROM {own}.customers WHERE id = {a}"],
    ["UPDATE {own}.customers SET id = {n} WHERE id = {a}"],
    ["UPDATE {own}.customers SET code = {n} WHERE id = {a}"],
    ["REPLACE INTO {own}.customers VALUES ({a}, NULL, {b}, 1)"],
    ["DELETE FROM {own}.orders WHERE id IN ({a}, {b})"],
    ["UPDATE {own}.orders SET id = {n} WHERE id = {a}"],
    ["UPDATE {own}.items SET line = {n} WHERE `order` = {a} AND line = 1"],
    ["DELETE FROM {own}.staff WHERE id = {a}"],
    [
        "SET foreign_key_checks = OFF",
        "DELETE FROM {own}.orders WHERE id = {a}",
        "SET foreign_key_checks = ON",
    ],
    [
        "RENAME TABLE {other}.regions TO {other}.areas",
        "DELETE FROM {other}.areas WHERE id = {a}",
        "RENAME TABLE {other}.areas TO {other}.regions",
    ],
    [
        "ALTER TABLE {own}.orders DROP FOREIGN KEY placed_by",
        "ALTER TABLE {own}.orders ADD CONSTRAINT placed_by FOREIGN KEY (customer)"
        " REFERENCES {own}.customers (id) ON DELETE {action} ON UPDATE {action}",
        "DELETE FROM {own}.customers WHERE id = {a}",
    ],
]
# What random DDL can't come upon.
_OTHERS = [
    ["UPDATE {own}.customers SET active = {b} WHERE id = {a}"],
    ["ALTER TABLE {own}.days EXCHANGE PARTITION p0 WITH TABLE {own}.spare"],
    ["ALTER TABLE {own}.days TRUNCATE PARTITION p1"],
    [
        "ALTER TABLE {own}.days DROP PARTITION p1",
        f"ALTER TABLE {{own}}.days ADD PARTITION ({_REST})",
    ],
    ["ALTER TABLE {own}.spare ENGINE = BLACKHOLE", "ALTER TABLE {own}.spare ENGINE = InnoDB"],
    [
        "SET binlog_format = STATEMENT",
        "UPDATE {own}.days SET total = {n}",
        "DELETE FROM {own}.orders WHERE id = {a}",
        "SET binlog_format = ROW",
    ],
]


class RelatedTables:
    """Gives statements, some of which the server may refuse."""

    def __init__(self, own: str, other: str, seed: int) -> None:
        self._databases = {"own": own, "other": other}
        self._chance = Random(seed)
        self._numbers = iter(range(100, 1 << 30))

    def create(self) -> list[str]:
        return self._fill(_TABLES) + [row for _ in range(5) for row in self._fill(_ROWS)]

    def cascade(self) -> list[str]:
        return self._fill(_ROWS + self._chance.choice(_CASCADES))

    def change_unlogged(self) -> list[str]:
        return self._fill(_ROWS + self._chance.choice(_OTHERS))

    def _fill(self, statements: list[str]) -> list[str]:
        a, b = self._chance.sample(range(10), 2)
        action = self._chance.choice(["CASCADE", "SET NULL"])
        words = {"a": a, "b": b, "n": next(self._numbers), "action": action, **self._databases}
        return [statement.format(**words) for statement in statements]
