"""The character sets that a server offers, and their characters, as that server knows them."""

from .database import Database

# MySQL 5.7 calls utf8mb3 utf8.
UNICODE = ("utf8", "utf8mb3", "utf8mb4", "ucs2", "utf16", "utf16le", "utf32")
NOT_FOR_CLIENTS = ("ucs2", "utf16", "utf16le", "utf32")

_BASIC_PLANE = [code for code in range(0x10000) if not 0xD800 <= code <= 0xDFFF]
_HIGHER_PLANES = [*range(0x10000, 0x110000, 0x1001), 0x1F642, 0x10FFFF]
_BYTES = f"({' UNION ALL '.join(f'SELECT {n} AS n' for n in range(256))})"


def names(db: Database) -> list[str]:
    return sorted(name for name, *_ in db.query("SHOW CHARACTER SET") if name != "binary")


def collations(db: Database) -> dict[str, list[str]]:
    """By character set."""
    found: dict[str, list[str]] = {name: [] for name in names(db)}
    for collation, charset in db.query(
        # MariaDB's UCA 14 collations have their full names only here.
        f"SELECT {'full_' if db.server.is_mariadb else ''}collation_name, character_set_name"
        " FROM information_schema.collation_character_set_applicability ORDER BY 1"
    ):
        found.get(charset, []).append(collation)
    return found


def codes(db: Database, charset: str) -> list[bytes]:
    """Each sequence of bytes that the server takes as one character, assigned or not."""
    if charset in UNICODE:
        higher = [] if charset in ("utf8", "utf8mb3", "ucs2") else _HIGHER_PLANES
        codec = {"utf16le": "utf-16le", "utf32": "utf-32be"}.get(
            charset, "utf-8" if charset.startswith("utf8") else "utf-16be"
        )
        return [chr(code).encode(codec) for code in _BASIC_PLANE + higher]

    [(_, _, _, width)] = db.query("SHOW CHARACTER SET WHERE Charset = %s", charset)
    pairs = f"FROM {_BYTES} a, {_BYTES} b WHERE a.n > 127"
    shapes = [f"SELECT CHAR(n) AS code FROM {_BYTES} a", f"SELECT CHAR(a.n, b.n) {pairs}"]
    shapes += [f"SELECT CHAR(0x8F, a.n, b.n) {pairs}"]
    found: list[bytes] = [
        code
        for (code,) in db.query(
            f"SELECT code FROM ({' UNION ALL '.join(shapes[:width])}) AS codes"
            f" WHERE CHAR_LENGTH(CONVERT(code USING {charset})) = 1"
            f" AND CAST(CONVERT(code USING {charset}) AS BINARY) = code ORDER BY code"
        )
    ]
    if charset in ("ascii", "eucjpms"):
        # MySQL converts any lone byte to these, and then refuses to store it.
        found = [code for code in found if len(code) > 1 or code.isascii()]
    if charset == "gb18030":
        # The basic plane's range and the gap after it, then a sample up to the last code.
        found += map(_four_bytes, [*range(40_000), *range(189_000, 1_587_600, 997), 1_237_575])
    return found


def _four_bytes(n: int) -> bytes:
    return bytes([0x81 + n // 12600, 0x30 + n // 1260 % 10, 0x81 + n // 10 % 126, 0x30 + n % 10])


def alphabet(db: Database, charset: str) -> str:
    """The characters beyond ASCII, up to U+FFFF, that are the same after a trip through it."""
    wanted = "".join(map(chr, _BASIC_PLANE[0xA1:]))
    [(kept,)] = db.query(f"SELECT CONVERT(CONVERT(%s USING {charset}) USING utf8mb4)", wanted)
    return "".join(a for a, b in zip(wanted, kept, strict=True) if a == b)


def encode(db: Database, text: str, charset: str) -> bytes:
    [(encoded,)] = db.query(f"SELECT CAST(CONVERT(%s USING {charset}) AS BINARY)", text)
    return bytes(encoded)
