"""Prints, as JSON, the row count of a table of orders and a CRC-32 of each column in key order.

python -m bench.checksums source COLUMNS COMMAND...    a command that prints the rows
python -m bench.checksums lake DB.TABLE WAREHOUSE
python -m bench.checksums tables DB WAREHOUSE          all of its tables together
"""

# pyarrow has no type hints.
# mypy: disable-error-code="import-untyped"

import json
import os
import subprocess
import sys
import zlib
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet
from pypaimon import CatalogFactory

from . import manifests
from .orders import COLUMNS, KEY, MAX_TABLES

ARROW_TYPES = {
    "BIGINT": pa.int64(),
    "INT": pa.int64(),
    "SMALLINT": pa.int64(),
    "VARCHAR": pa.large_string(),
    "DECIMAL": pa.decimal128(12, 2),
    "DATETIME": pa.timestamp("us"),
}
SCHEMA = pa.schema(
    (name, ARROW_TYPES[sql.split()[0].split("(")[0]]) for name, sql in COLUMNS.items()
)

SEQUENCE, KIND = "_SEQUENCE_NUMBER", "_VALUE_KIND"
INSERT, UPDATE_AFTER = 0, 2
LARGEST_ROW_BYTES = 4 << 20


def read_source(columns: str, *command: str) -> pa.Table:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as client:
        rows = csv.read_csv(
            client.stdout,
            csv.ReadOptions(column_names=columns.split(","), block_size=LARGEST_ROW_BYTES),
            csv.ParseOptions(delimiter="\t", quote_char=False),
            csv.ConvertOptions(column_types=SCHEMA, null_values=["NULL"], strings_can_be_null=True),
        )
    if client.returncode != 0:
        sys.exit(f"{command[0]} exited with {client.returncode}")
    return rows


def read_lake(name: str, warehouse: str) -> pa.Table:
    """pypaimon picks the files. It would merge them a row at a time, so Arrow does that."""
    table = CatalogFactory.create({"warehouse": warehouse}).get_table(name)
    parts = []
    for split in table.new_read_builder().new_scan().plan().splits():
        if any(split.data_deletion_files or ()):
            sys.exit(f"{name} has deletion vectors, which this reader doesn't apply")
        files = [_read_file(file.file_path) for file in split.files]
        if not all(map(_has_right_days, files)):
            sys.exit(f"{name} has a row in the partition of another day")
        parts.append(_merge(files))
    return pa.concat_tables(parts)


def read_tables(database: str, warehouse: str) -> pa.Table:
    tables = sorted(Path(warehouse, f"{database}.db").iterdir())
    groups = [tables[first : first + 500] for first in range(0, len(tables), 500)]
    with get_context("spawn").Pool() as pool:
        return pa.concat_tables(pool.map(_read_small_tables, groups))


def _read_small_tables(tables: list[Path]) -> pa.Table:
    files = []
    for table in tables:
        for file in map(_read_file, manifests.live_files(table)):
            if set(file[KEY].to_numpy() % MAX_TABLES) != {int(table.name.rpartition("_")[2])}:
                raise ValueError(f"{table} has another table's row")
            files.append(file)
    # No key is in two tables.
    return _merge(files).combine_chunks()


def _read_file(path: str | Path) -> pa.Table:
    return parquet.ParquetFile(path).read(use_threads=False)


def checksums(rows: pa.Table) -> dict[str, int]:
    order = np.argsort(rows[KEY].to_numpy(), kind="stable")
    columns = {name: _crc(rows[name].combine_chunks().take(order)) for name in rows.column_names}
    return {"rows": rows.num_rows, **columns}


def _has_right_days(records: pa.Table) -> bool:
    if "pt" not in records.column_names:
        return True
    days = pc.strftime(records["create_at"].cast(pa.date32()), "%Y%m%d")
    return bool(days.equals(records["pt"].cast(pa.string())))


def _merge(files: list[pa.Table]) -> pa.Table:
    """Keeps each key's last record, unless that one retracts the row or is soft-deleted."""
    records = pa.concat_tables(files, promote_options="default")
    keys, kinds = records[KEY].to_numpy(), records[KIND].to_numpy()
    order = np.lexsort((records[SEQUENCE].to_numpy(), keys))
    last = order[np.append(np.diff(keys[order]) != 0, True)]
    live = np.zeros(len(keys), dtype=bool)
    live[last] = np.isin(kinds[last], (INSERT, UPDATE_AFTER))
    if "op" in records.column_names:
        if not live[last].all():
            sys.exit("a soft-deleted row is gone")
        live &= pc.not_equal(records["op"], "-D").to_numpy()
    schema = pa.schema(field for field in SCHEMA if field.name in records.column_names)
    return records.select(schema.names).cast(schema).filter(live)


def _crc(column: pa.Array) -> int:
    crc = zlib.crc32(column.is_null().to_numpy(zero_copy_only=False).tobytes())
    values = column.drop_null()
    if len(values) == 0:
        return crc
    if pa.types.is_large_string(values.type):
        lengths = pc.binary_length(values).to_numpy()
        crc = zlib.crc32(lengths.tobytes(), crc)
        size = int(lengths.sum())
    else:
        size = len(values) * values.type.byte_width
    return zlib.crc32(values.buffers()[-1][:size], crc)


if __name__ == "__main__":
    readers: dict[str, Callable[..., pa.Table]] = {
        "source": read_source,
        "lake": read_lake,
        "tables": read_tables,
    }
    print(json.dumps(checksums(readers[sys.argv[1]](*sys.argv[2:]))), flush=True)
    # Arrow's threads may still hold a Python file, and abort the process when Python ends.
    os._exit(0)
