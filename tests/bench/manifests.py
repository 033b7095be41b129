"""Finds an unpartitioned Paimon table's files. pypaimon would take minutes over 25,000 tables."""

import functools
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastavro
import zstandard

MAGIC_BYTES, SYNC_BYTES = 4, 16
PROPERTIES = fastavro.parse_schema({"type": "map", "values": "bytes"})
ADD = 0


def snapshots(table: Path) -> list[Path]:
    """Oldest first."""
    paths = (table / "snapshot").glob("snapshot-*")
    return sorted(paths, key=lambda path: int(path.name.removeprefix("snapshot-")))


def live_files(table: Path) -> list[Path]:
    snapshot = json.loads(snapshots(table)[-1].read_bytes())
    return added_files(table, snapshot["baseManifestList"], snapshot["deltaManifestList"])


def added_files(table: Path, *lists: str) -> list[Path]:
    """Those that the manifests add, and don't remove again."""
    live = set()
    for manifest in (row for name in lists for row in _rows(table / "manifest" / name)):
        for entry in _rows(table / "manifest" / manifest["_FILE_NAME"]):
            file = (entry["_BUCKET"], entry["_FILE"]["_LEVEL"], entry["_FILE"]["_FILE_NAME"])
            if entry["_KIND"] == ADD:
                live.add(file)
            else:
                live.remove(file)
    return [table / f"bucket-{bucket}" / name for bucket, _, name in live]


def _rows(path: Path) -> Iterator[Any]:
    """As `fastavro.reader`, which would spend its time parsing each file's schema."""
    data = path.read_bytes()
    file = io.BytesIO(data)
    file.seek(MAGIC_BYTES)
    properties = _read(file, PROPERTIES)
    schema = _schema(properties["avro.schema"])
    while file.seek(SYNC_BYTES, io.SEEK_CUR) < len(data):
        count, packed = _read(file, "long"), _read(file, "bytes")
        block = io.BytesIO(zstandard.ZstdDecompressor().decompressobj().decompress(packed))
        yield from (_read(block, schema) for _ in range(count))


def _read(file: io.BytesIO, schema: Any) -> Any:
    return fastavro.schemaless_reader(file, schema, None)


@functools.cache
def _schema(text: bytes) -> Any:
    return fastavro.parse_schema(json.loads(text))
