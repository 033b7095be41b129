"""Spatial values: random ones in the server's own format, and what the lake shows for them."""

import struct
from io import BytesIO
from random import Random
from typing import Any

# In the order of their numbers in WKB, which start at 1.
TYPES = (
    "Point",
    "LineString",
    "Polygon",
    "MultiPoint",
    "MultiLineString",
    "MultiPolygon",
    "GeometryCollection",
)
_EDGES = (0.0, 1.0, -1.0, 0.1, 1e15, 1e21, -1e-7, 5e-324, 1.7976931348623157e308)


def is_spatial(data_type: str) -> bool:
    return data_type in ("geometry", "geomcollection", *(name.lower() for name in TYPES))


def random_value(chance: Random, kind: str, srid: int) -> bytes:
    def coordinate() -> float:
        is_edge = srid != 4326 and chance.random() < 0.5
        return chance.choice(_EDGES) if is_edge else chance.uniform(-90, 90)

    def point() -> bytes:
        return struct.pack("<dd", coordinate(), coordinate())

    def counted(parts: list[bytes]) -> bytes:
        return struct.pack("<I", len(parts)) + b"".join(parts)

    def ring() -> bytes:
        points = [point() for _ in range(chance.randint(3, 5))]
        return counted([*points, points[0]])

    def shape(kind: str, depth: int) -> bytes:
        some = range(chance.randint(1, 3))
        if kind == "Point":
            body = point()
        elif kind == "LineString":
            body = counted([point(), *(point() for _ in some)])
        elif kind == "Polygon":
            body = counted([ring() for _ in some])
        elif kind == "GeometryCollection":
            kinds = chance.choices(TYPES, k=chance.randint(0, 3) if depth < 2 else 0)
            body = counted([shape(member, depth + 1) for member in kinds])
        else:
            body = counted([shape(kind.removeprefix("Multi"), depth) for _ in some])
        return struct.pack("<BI", 1, TYPES.index(kind) + 1) + body

    return struct.pack("<I", srid) + shape(chance.choice(TYPES) if kind == "Geometry" else kind, 0)


def document(stored: bytes) -> dict[str, Any]:
    stream = BytesIO(stored)

    def take(layout: str) -> list[Any]:
        return list(struct.unpack(layout, stream.read(struct.calcsize(layout))))

    def nested(depth: int) -> list[Any]:
        return [nested(depth - 1) for _ in range(*take("<I"))] if depth else take("<dd")

    def shape() -> dict[str, Any]:
        _, number = take("<BI")
        kind = TYPES[number - 1]
        if number <= 3:
            return {"type": kind, "coordinates": nested(number - 1)}
        members = [shape() for _ in range(*take("<I"))]
        if kind == "GeometryCollection":
            return {"type": kind, "geometries": members}
        return {"type": kind, "coordinates": [member["coordinates"] for member in members]}

    [srid] = take("<I")
    return {**shape(), "srid": srid}
