"""A column of each type that a server has, in a random shape, with edge and random values."""

import math
import struct
from collections.abc import Iterator
from random import Random

from . import charsets, geometry
from .database import Database
from .type_samples import SAMPLES, Sample

_INTEGERS = [
    ("TINYINT", 8, "TINYINT", "SMALLINT"),
    ("SMALLINT", 16, "SMALLINT", "INT"),
    ("MEDIUMINT", 24, "INT", "INT"),
    ("INT", 32, "INT", "BIGINT"),
    ("BIGINT", 64, "BIGINT", "DECIMAL(20, 0)"),
]
_SIZES = ("TINY", "", "MEDIUM", "LONG")
_AWKWARD = "a Z0'\"\\,%_\t\n\r\0\x1a\x7f"


def samples(db: Database, chance: Random) -> list[Sample]:
    """The literals need an empty sql_mode."""
    found = [*_numbers(chance), *_temporals(chance), *_binaries(chance), *_texts(db, chance)]
    found += _spatials(db, chance)
    found += [SAMPLES["bool"], SAMPLES["bit1"], SAMPLES["year"], SAMPLES["json"]]
    if db.server.is_mariadb:
        found += _mariadb_types(chance)
    elif db.server.version.startswith("9"):
        size = chance.choice([1, 3, 70, 2048])
        vectors = [[_float(chance, "f") for _ in range(n)] for n in (1, size, size)]
        literals = [f"x'{struct.pack(f'<{len(v)}f', *v).hex()}'" for v in vectors]
        found.append(Sample(f"VECTOR({size})", "BYTES", literals))
    return found


def _float(chance: Random, layout: str) -> float:
    [number] = struct.unpack(layout, chance.randbytes(struct.calcsize(layout)))
    return float(number) if math.isfinite(number) else 0.0


def _fixed(chance: Random, precision: int, scale: int, signs: str) -> list[str]:
    digits = ["9" * precision, "1", "0", *(str(chance.randrange(10**precision)) for _ in range(4))]
    digits += ["".join(chance.choices("0019", k=precision)) for _ in range(3)]
    padded = [text.zfill(precision + 1) for text in digits]
    point = precision + 1 - scale
    return [f"{chance.choice(signs)}{text[:point]}.{text[point:]}0" for text in padded]


def _numbers(chance: Random) -> Iterator[Sample]:
    for sign in ("", "UNSIGNED", "ZEROFILL"):
        signs = "+" if sign else "+-"
        for name, bits, signed, unsigned in _INTEGERS:
            width = chance.choice(["", "(2)", "(30)", *(["(1)"] if sign or bits > 8 else [])])
            low = 0 if sign else -(2 ** (bits - 1))
            high = low + 2**bits - 1
            numbers = [low, high, high // 2 + 1, 0, 0 if sign else -1, chance.randint(low, high)]
            paimon = unsigned if sign else signed
            yield Sample(f"{name}{width} {sign}", paimon, [str(n) for n in numbers])
        for precision in (chance.randint(1, 18), chance.randint(19, 38), chance.randint(39, 65)):
            scale = chance.randint(0, min(precision, 30))
            paimon = f"DECIMAL({precision}, {scale})" if precision <= 38 else "STRING"
            literals = _fixed(chance, precision, scale, signs)
            yield Sample(f"DECIMAL({precision},{scale}) {sign}", paimon, literals)
        for name, layout in (("FLOAT", "f"), ("DOUBLE", "d")):
            floats = [f"{chance.choice(signs)}{abs(_float(chance, layout)):.17e}" for _ in range(6)]
            yield Sample(f"{name} {sign}", name, floats + SAMPLES[name.lower()].literals)
            precision = chance.randint(1, 22)
            scale = chance.randint(0, precision)
            literals = _fixed(chance, precision, scale, signs)
            yield Sample(f"{name}({precision},{scale}) {sign}", "DOUBLE", literals)


def _temporals(chance: Random) -> Iterator[Sample]:
    def days(first: int, last: int) -> list[str]:
        pick = chance.randint
        return [f"{pick(first, last):04}-{pick(1, 12):02}-{pick(1, 28):02}" for _ in range(5)]

    def clock(digits: int) -> str:
        fraction = chance.choice(["0" * 6, "9" * 6, f"{chance.randrange(10**6):06}"])[:digits]
        parts = (chance.choice([0, top, chance.randint(0, top)]) for top in (23, 59, 59))
        return ":".join(f"{part:02}" for part in parts) + f".{fraction}0"

    dates = ["0001-01-01", "1582-10-10", "1969-12-31", "2024-02-29", "9999-12-31", *days(1, 9999)]
    dates += ["0000-01-01"]
    zero = "'0000-00-00'"
    yield Sample("DATE", "DATE", [*(f"'{day}'" for day in dates), zero])
    for n in chance.sample(range(7), 3):
        yield Sample(f"TIME({n})", f"TIME({n})", [f"'{clock(min(n, 3))}'" for _ in range(8)])
        moments = [f"'{day} {clock(n)}'" for day in dates]
        yield Sample(f"DATETIME({n})", f"TIMESTAMP({n})", [*moments, zero])
        instants = [f"{day} {clock(n)}" for day in days(1971, 2037)]
        instants += ["1970-01-01 00:00:01", f"2038-01-19 03:14:07.{'9' * n}0", "0000-00-00"]
        paimon = f"TIMESTAMP({n}) WITH LOCAL TIME ZONE"
        yield Sample(f"TIMESTAMP({n})", paimon, [f"'{instant}'" for instant in instants])


def _binaries(chance: Random) -> Iterator[Sample]:
    def literals(size: int) -> list[str]:
        values = [b"", b"\0", b" ", b"\xff" * size, chance.randbytes(size)]
        return [f"x'{value[:size].hex()}'" for value in [*values, chance.randbytes(size // 2)]]

    for bits in (chance.randint(2, 8), chance.randint(9, 63), 64):
        numbers = [0, 1, 2**bits - 1, 2 ** (bits - 1), chance.getrandbits(bits)]
        yield Sample(f"BIT({bits})", f"BINARY({(bits + 7) // 8})", [f"b'{n:b}'" for n in numbers])
    for name, edges in (("BINARY", [4, 16, 255]), ("VARBINARY", [255, 256])):
        for size in (chance.randint(1, 40), chance.choice(edges)):
            yield Sample(f"{name}({size})", f"{name}({size})", literals(size))
    for prefix, size in zip(_SIZES, (255, 256, 66_000, 300), strict=True):
        yield Sample(f"{prefix}BLOB", "BYTES", literals(size))


def _text(text: str) -> str:
    return f"_utf8mb4 x'{text.encode().hex()}'"


def _texts(db: Database, chance: Random) -> Iterator[Sample]:
    collations = charsets.collations(db)

    def pick() -> tuple[str, str]:
        charset = chance.choice(list(collations))
        letters = charsets.alphabet(db, charset) or "xyz"
        return f"COLLATE {chance.choice(collations[charset])}", letters

    def literals(letters: str, size: int) -> list[str]:
        mixed = "".join(chance.choices(letters, k=16)) + _AWKWARD + "🙂"
        texts = ["", " ", "a  ", "".join(chance.choices(letters, k=size))]
        texts += ["".join(chance.choices(mixed, k=chance.randint(1, size))) for _ in range(4)]
        return [_text(text[:size]) for text in texts]

    # Lengths at which two, three and four bytes a character pass 255 bytes.
    for name in ("CHAR", "VARCHAR"):
        for size in (chance.randint(1, 9), *chance.sample([63, 64, 85, 86, 127, 128, 255], 2)):
            collate, letters = pick()
            yield Sample(f"{name}({size}) {collate}", f"{name}({size})", literals(letters, size))
    for prefix, size in zip(_SIZES, (60, 300, 33_000, 9), strict=True):
        collate, letters = pick()
        yield Sample(f"{prefix}TEXT {collate}", "STRING", literals(letters, size))
    for name, edges in (("ENUM", [255, 256]), ("SET", [8, 9, 17, 25, 33, 64])):
        for count in (chance.randint(1, 7), chance.choice(edges)):
            collate, letters = pick()
            labels = ",".join(f"'{n}-{chance.choice(letters)}'" for n in range(count))
            top = count if name == "ENUM" else 2**count - 1
            numbers = [0, 1, top, chance.randint(1, top), chance.randint(1, top)]
            yield Sample(f"{name}({labels}) {collate}", "STRING", [str(n) for n in numbers])


def _spatials(db: Database, chance: Random) -> Iterator[Sample]:
    for kind in ("Geometry", *geometry.TYPES):
        srids, attribute = [0, 3857, 4326], ""
        if chance.random() < 0.3 and db.server.version != "5.7":
            srids = [chance.choice(srids)]
            attribute = f"{'REF_SYSTEM_ID =' if db.server.is_mariadb else 'SRID'} {srids[0]}"
        values = [geometry.random_value(chance, kind, chance.choice(srids)) for _ in range(8)]
        yield Sample(f"{kind} {attribute}", "STRING", [f"x'{value.hex()}'" for value in values])


def _mariadb_types(chance: Random) -> Iterator[Sample]:
    def quoted(*texts: str) -> list[str]:
        return [f"'{text}'" for text in texts]

    def address() -> str:
        return ":".join(chance.choice(["0", "0", "1", "ffff", "a0b"]) for _ in range(8))

    yield Sample("INET4", "STRING", quoted("0.0.0.0", "255.255.255.255", "192.0.2.0", "0.0.0.1"))
    edges = ["::", "::1", "1::", "::ffff:192.0.2.1", "::192.0.2.1", "1:0:0:2:0:0:3:0"]
    yield Sample("INET6", "STRING", quoted(*edges, *(address() for _ in range(8))))
    # The server stores some versions with their parts in another order.
    uuids = [f"{chance.randbytes(6).hex()}{v}abc9{chance.randbytes(7).hex()}0" for v in "1467"]
    yield Sample("UUID", "STRING", quoted("0" * 32, "f" * 32, "1" + "0" * 31, *uuids))
    long = ["''", "'short'", "REPEAT('é', 200)"]
    yield Sample("VARCHAR(200) COMPRESSED", "VARCHAR(200)", long)
    yield Sample("TEXT COMPRESSED CHARSET latin1", "STRING", long)
    yield Sample("BLOB COMPRESSED", "BYTES", long)
    yield Sample("DECIMAL(38,38)", "DECIMAL(38, 38)", _fixed(chance, 38, 38, "+-"))
