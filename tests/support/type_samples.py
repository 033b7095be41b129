"""A table with a column of each ordinary MySQL type, and values at each type's edges."""

from dataclasses import dataclass

from .database import Database


@dataclass
class Sample:
    mysql: str
    paimon: str
    literals: list[str]


def _integers(mysql: str, paimon: str, bits: int) -> Sample:
    half = 2 ** (bits - 1)
    edges = [0, half - 1, half, 2 * half - 1] if "UNSIGNED" in mysql else [-half, -1, 0, half - 1]
    return Sample(mysql, paimon, [str(edge) for edge in edges])


def _decimals(precision: int, scale: int) -> Sample:
    largest = f"{'9' * (precision - scale) or 0}.{'9' * scale or 0}"
    step = f"0.{'1':0>{scale}}" if scale else "1"
    paimon = f"DECIMAL({precision}, {scale})" if precision <= 38 else "STRING"
    literals = [f"-{largest}", f"-{step}", "0", step, largest]
    return Sample(f"DECIMAL({precision},{scale})", paimon, literals)


def _quoted(mysql: str, paimon: str, *texts: str) -> Sample:
    return Sample(mysql, paimon, [f"'{text}'" for text in texts])


def _moments(mysql: str, paimon: str, digits: int, *moments: str) -> Sample:
    # Paimon's TIME holds milliseconds at most.
    kept = min(digits, 3) if mysql == "TIME" else digits
    fractions = ["0" * kept, "123456"[:kept], "1".zfill(kept)[:kept], "9" * kept]
    texts = [f"{m}.{f}".rstrip(".") for m, f in zip(moments, fractions, strict=True)]
    return _quoted(f"{mysql}({digits})", paimon.format(digits), *texts)


_TIMES = ("00:00:00", "12:34:56", "00:00:00", "23:59:59")
_DATETIMES = (
    "0044-03-15 00:00:00",
    "2024-02-29 03:04:05",
    "1969-12-31 23:59:59",
    "9999-12-31 23:59:59",
)
_INSTANTS = (
    "1970-01-01 00:00:01",
    "2024-02-29 03:04:05",
    "2001-09-09 01:46:40",
    "2038-01-19 03:14:07",
)
_LABELS = [f"'v{number}'" for number in range(300)]

SAMPLES = {
    "bool": Sample("BOOL", "BOOLEAN", ["0", "1"]),
    "bit1": Sample("BIT(1)", "BOOLEAN", ["0", "1"]),
    "bit12": Sample("BIT(12)", "BINARY(2)", ["0", "0x0A01", "0x0FFF"]),
    "bit64": Sample("BIT(64)", "BINARY(8)", ["1", "0x8000000000000102", "0xFFFFFFFFFFFFFFFF"]),
    "tiny": _integers("TINYINT", "TINYINT", 8),
    "utiny": _integers("TINYINT UNSIGNED", "SMALLINT", 8),
    "small": _integers("SMALLINT", "SMALLINT", 16),
    "usmall": _integers("SMALLINT UNSIGNED", "INT", 16),
    "medium": _integers("MEDIUMINT", "INT", 24),
    "umedium": _integers("MEDIUMINT UNSIGNED", "INT", 24),
    "int": _integers("INT", "INT", 32),
    "uint": _integers("INT UNSIGNED", "BIGINT", 32),
    "big": _integers("BIGINT", "BIGINT", 64),
    "ubig": _integers("BIGINT UNSIGNED", "DECIMAL(20, 0)", 64),
    "zerofill": Sample("INT(8) ZEROFILL", "BIGINT", ["0", "42", "4294967295"]),
    "year": Sample("YEAR", "INT", ["0", "1901", "2155"]),
    # 16777215 and 1.2345678 need more than the six digits that the server prints.
    "float": Sample("FLOAT", "FLOAT", ["-3.4028234e38", "0", "1.2345678", "16777215", "1.2e-38"]),
    "sized_float": Sample("FLOAT(7,3)", "DOUBLE", ["-1234.125", "1.5"]),
    "double": Sample("DOUBLE", "DOUBLE", ["-1.7976931348623157e308", "0", "0.1", "5e-324"]),
    **{
        f"decimal{precision}": _decimals(precision, scale)
        for precision, scale in [(1, 0), (4, 4), (9, 2), (18, 9), (19, 1), (38, 10), (65, 30)]
    },
    "char": _quoted("CHAR(5)", "CHAR(5)", "", " a  ", "五个汉字啊"),
    # Above 255 bytes, the binlog spreads a CHAR's length over two fields.
    "wide_char": _quoted("CHAR(255)", "CHAR(255)", "x", "🙂" * 255),
    "varchar": _quoted("VARCHAR(20)", "VARCHAR(20)", "", "a  ", r"\0\t\n\\''\"", "NULL", "é🙂"),
    # Statistics keep 16 characters, and must round the largest value up.
    "long_varchar": _quoted("VARCHAR(300)", "VARCHAR(300)", "a" * 300, "z" * 17, "山" * 251),
    "latin1": _quoted("VARCHAR(9) CHARACTER SET latin1", "VARCHAR(9)", "café", "€ÿ"),
    "gbk": _quoted("VARCHAR(9) CHARACTER SET gbk", "VARCHAR(9)", "山", "a水b"),
    "tinytext": _quoted("TINYTEXT", "STRING", "", "t" * 255),
    "text": _quoted("TEXT", "STRING", "", "line\\nbreak", "\U0010ffff" * 20),
    "mediumtext": Sample("MEDIUMTEXT", "STRING", ["''", "'m'", "'n'", "REPEAT('é', 33000)"]),
    "longtext": _quoted("LONGTEXT", "STRING", "", "long"),
    "binary": Sample("BINARY(3)", "BINARY(3)", ["''", "0x07", "0x002000", "0xFFFFFF"]),
    "varbinary": Sample("VARBINARY(300)", "VARBINARY(300)", ["''", "0x00", "REPEAT(0xFB, 300)"]),
    "tinyblob": Sample("TINYBLOB", "BYTES", ["''", "0xFF00"]),
    "blob": Sample("BLOB", "BYTES", ["''", "0xC328", "REPEAT(0x00FF, 200)"]),
    "mediumblob": Sample("MEDIUMBLOB", "BYTES", ["''", "0x80"]),
    "longblob": Sample("LONGBLOB", "BYTES", ["''", "0xFE"]),
    "enum": _quoted("ENUM('a,b','it''s','山')", "STRING", "a,b", "it''s", "山"),
    "wide_enum": _quoted(f"ENUM({','.join(_LABELS)})", "STRING", "v0", "v255", "v299"),
    "set": _quoted("SET('x','y','z')", "STRING", "", "y", "z,x"),
    "wide_set": _quoted(f"SET({','.join(_LABELS[:64])})", "STRING", "v0,v8", "v63"),
    "json": Sample(
        "JSON",
        "STRING",
        [
            """'{"aa":2.0,"z":1,"n":{"list":[true,false,null,-70000,1e300,0.1]}}'""",
            "'null'",
            r"""'["é🙂\\n\\"", 18446744073709551615, -9223372036854775808, {}, []]'""",
            "JSON_OBJECT('price', 12.50, 'day', DATE '2024-01-02')",
            "JSON_ARRAY(REPEAT('j', 66000), 70000)",
        ],
    ),
    "date": _quoted("DATE", "DATE", "0044-03-15", "1582-10-10", "1969-12-31", "9999-12-31"),
    **{f"time{n}": _moments("TIME", "TIME({})", n, *_TIMES) for n in (0, 1, 3, 6)},
    **{f"datetime{n}": _moments("DATETIME", "TIMESTAMP({})", n, *_DATETIMES) for n in range(7)},
    **{
        f"timestamp{n}": _moments("TIMESTAMP", "TIMESTAMP({}) WITH LOCAL TIME ZONE", n, *_INSTANTS)
        for n in (0, 2, 3, 6)
    },
}

PAIMON_TYPES = {"id": "INT NOT NULL", **{name: sample.paimon for name, sample in SAMPLES.items()}}

# The last row is all NULL.
ROWS = max(len(sample.literals) for sample in SAMPLES.values()) + 1


def create(database: Database) -> None:
    columns = ", ".join(f"`{name}` {sample.mysql} NULL" for name, sample in SAMPLES.items())
    database.execute(f"CREATE TABLE samples (id INT PRIMARY KEY, {columns})")


def insert(database: Database) -> None:
    for row in range(ROWS):
        database.execute(f"INSERT INTO samples SET id = {row}, {_assignments(row)}")


def rotate(database: Database) -> None:
    """Gives each row the values of the next, so that all appear before and after an update."""
    for row in range(ROWS):
        database.execute(f"UPDATE samples SET {_assignments((row + 1) % ROWS)} WHERE id = {row}")


def _assignments(row: int) -> str:
    def literal(sample: Sample) -> str:
        return "NULL" if row == ROWS - 1 else sample.literals[row % len(sample.literals)]

    return ", ".join(f"`{name}` = {literal(sample)}" for name, sample in SAMPLES.items())
