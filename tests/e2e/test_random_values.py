"""Seeded random values of the types whose binlog form is hardest, against what a SELECT shows."""

import json
import random

import pytest

ROWS = 200


def decimal(numbers, precision, scale):
    digits = "".join(numbers.choice("0019") for _ in range(numbers.randint(1, precision)))
    digits = digits.rjust(precision + 1, "0")
    whole, fraction = digits[: len(digits) - scale], digits[len(digits) - scale :]
    return f"{numbers.choice('+-')}{whole}.{fraction}0"


def time(numbers):
    hours = numbers.choice([0, 0, 23, 837])
    minutes, seconds = numbers.choice([0, 59]), numbers.choice([0, 1, 59])
    micros = numbers.choice([0, 1, 250_000, numbers.randrange(10**6)])
    return f"{numbers.choice(['', '-'])}{hours}:{minutes:02}:{seconds:02}.{micros:06}"


def document(numbers, depth=0):
    choices = [
        lambda: (
            round(numbers.uniform(-10, 10), numbers.randint(0, 17))
            * 10.0 ** numbers.randint(-25, 25)
        ),
        lambda: numbers.choice([-1, 1]) * numbers.getrandbits(numbers.choice([7, 16, 32, 63])),
        lambda: "".join(numbers.choices('a"\\/\n\t\b\f\x01\x7fé山🙂', k=numbers.randint(0, 4))),
        lambda: numbers.choice([None, True, False, 2**64 - 1, "long" * 20_000]),
        lambda: [document(numbers, depth + 1) for _ in range(numbers.randint(0, 4))],
        lambda: {"k" * (n + 1): document(numbers, depth + 1) for n in range(numbers.randint(0, 4))},
    ]
    return numbers.choice(choices if depth < 3 else choices[:3])()


def check_both_ways(db, pipeline, types, rows, extra=()):
    """The same rows go into one table before the copy, and into another after it."""
    columns = ", ".join(f"c{index} {kind}" for index, kind in enumerate(types))
    for table in ("copied", "followed"):
        db.execute(f"CREATE TABLE {table} (id INT PRIMARY KEY, {columns})")
    db.insert("copied", [(key, *row) for key, row in enumerate(rows)])
    db.execute(*extra)
    pipeline.catch_up()
    db.execute("INSERT INTO followed SELECT * FROM copied")
    pipeline.catch_up()
    names = [f"c{index}" for index in range(len(types))]
    shown = db.query(f"SELECT {', '.join(f'CONCAT({n})' for n in names)} FROM copied ORDER BY id")
    for table in ("copied", "followed"):
        found = sorted(pipeline.table(table).rows(), key=lambda row: row["id"])
        assert [tuple(row[name] for name in names) for row in found] == shown


def test_decimals_of_any_shape(db, pipeline):
    numbers = random.Random(1)
    shapes = [(1, 0), (1, 1), (9, 9), (18, 9), (19, 0), (38, 30), (39, 0), (65, 30)]
    shapes += [(p, numbers.randint(0, min(p, 30))) for p in numbers.sample(range(1, 66), 20)]
    rows = [[decimal(numbers, *shape) for shape in shapes] for _ in range(ROWS)]
    check_both_ways(db, pipeline, [f"DECIMAL({p}, {s})" for p, s in shapes], rows)


def test_times_as_text(db, pipeline):
    numbers = random.Random(2)
    pipeline.source["columns-as-text"] = ",".join(rf"{db.name}.\.*.c{n}" for n in range(7))
    rows = [[time(numbers)] * 7 for _ in range(ROWS)]
    check_both_ways(db, pipeline, [f"TIME({digits})" for digits in range(7)], rows)


@pytest.mark.both_servers
def test_json_documents(db, pipeline):
    numbers = random.Random(3)
    rows = [[json.dumps(document(numbers))] for _ in range(ROWS)]
    opaque = (
        "INSERT INTO copied VALUES (-1, JSON_ARRAY(-1.50, DATE '2024-01-02', TIME '-30:01:02.5',"
        " TIMESTAMP '2024-01-02 03:04:05', CAST(REPEAT('ab', 60) AS BINARY), 1e15, 1e14, 1e-15))"
    )
    check_both_ways(db, pipeline, ["JSON"], rows, [opaque])
