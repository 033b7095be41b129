"""Seeded random tables and rows: the copy, the binlog and a SELECT give the same values."""

import random
import re

import pytest

from support import random_columns
from support.row_metadata import LEVELS, row_metadata
from support.seeds import seeds
from support.shown import assert_as_shown

TABLES = 3
ROWS = 16
# Filled before the first run; filled after it; made and filled after it.
WAYS = ("copied", "followed", "created")
# Only text can hold these.
NO_SUCH_DATES = ["'2024-00-09'", "'2024-01-00'"]


class RandomTable:
    def __init__(self, db, chance, samples):
        self.db, self.chance = db, chance
        self.types = {"id": "INT"}
        self.literals = {}
        self.definitions = []
        self.as_text = []
        for number, sample in enumerate(samples):
            self.add(f"c{number}", sample)
        self.definitions.insert(chance.randint(0, len(samples)), "id INT PRIMARY KEY")

    def add(self, name, sample):
        chance = self.chance
        is_nullable = chance.random() < 0.7
        attributes = f"{'' if is_nullable else 'NOT'} NULL {chance.choice(['INVISIBLE', *'    '])}"
        if self.db.server.version == "5.7":
            attributes = attributes.removesuffix("INVISIBLE")
        if self.db.server.is_mariadb and not is_nullable:
            attributes = "NOT NULL"  # It would need a default to be invisible.
        self.definitions.append(f"{name} {sample.mysql} {attributes}")
        self.types[name] = sample.paimon
        self.literals[name] = sample.literals + ["NULL"] * is_nullable
        if chance.random() < 0.15 and not re.search("COMPRESSED|VECTOR", sample.mysql):
            kept = chance.choice(["VIRTUAL", "STORED"])
            self.definitions.append(
                f"{name}_again {sample.mysql.split('SRID')[0]} AS ({name}) {kept}"
            )
            self.types[f"{name}_again"] = sample.paimon
        if sample.mysql.split("(")[0] in ("DATE", "TIME", "DATETIME") and chance.random() < 0.3:
            self.types[name] = "STRING"
            self.as_text.append(name)
            if sample.mysql.startswith("DATE") and f"{name}_again" not in self.types:
                self.literals[name] += NO_SUCH_DATES

    def create(self, name):
        self.db.execute(f"CREATE TABLE {name} ({', '.join(self.definitions)})")

    def fill(self, name):
        """Each literal is used, and meets other neighbours in each table."""
        columns = [self.chance.sample(pool, len(pool)) for pool in self.literals.values()]
        rows = (
            f"({key}, {', '.join(column[key % len(column)] for column in columns)})"
            for key in range(ROWS)
        )
        self.db.execute(
            f"INSERT INTO {name} (id, {', '.join(self.literals)}) VALUES {', '.join(rows)}"
        )

    def change(self, name):
        for key in self.chance.sample(range(ROWS), 4):
            columns = self.chance.sample(list(self.literals), 5)
            changes = ", ".join(f"{c} = {self.chance.choice(self.literals[c])}" for c in columns)
            self.db.execute(f"UPDATE {name} SET {changes} WHERE id = {key}")
        self.db.execute(f"DELETE FROM {name} WHERE id = {self.chance.randrange(ROWS)}")


@pytest.mark.all_servers
@pytest.mark.parametrize("seed", seeds(2))
def test_every_type_is_the_same_every_way(db, pipeline, seed):
    chance = random.Random(seed)
    samples = random_columns.samples(db, chance)
    chance.shuffle(samples)
    tables = [RandomTable(db, chance, samples[n::TABLES]) for n in range(TABLES)]
    named = {f"{way}{n}": table for n, table in enumerate(tables) for way in WAYS}
    if as_text := [f"{db.name}.{name}.{c}" for name, t in named.items() for c in t.as_text]:
        pipeline.source["columns-as-text"] = ",".join(as_text)
    zone = {"TZ": chance.choice(["UTC0", "EST5EDT", "IST-5:30"])}
    db.execute("SET sql_mode = ''")

    with row_metadata(db, LEVELS[seed % 2]):
        for n, table in enumerate(tables):
            table.create(f"copied{n}")
            table.fill(f"copied{n}")
            table.create(f"followed{n}")
        pipeline.catch_up(env=zone)
        for n, table in enumerate(tables):
            table.create(f"created{n}")
            table.fill(f"followed{n}")
            table.fill(f"created{n}")
            table.change(f"followed{n}")
        # MariaDB 11.8's updates lack the generated columns, which a copy then brings.
        assert pipeline.catch_up(env=zone).copied == 0 or db.server.version == "mariadb-11.8"

    for name, table in named.items():
        lake = pipeline.table(name)
        types = {column: kind.removesuffix(" NOT NULL") for column, kind in lake.types().items()}
        assert types == table.types, name
        assert_as_shown(db, name, lake.rows(), table.as_text)
