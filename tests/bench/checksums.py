"""Prints, as JSON, the row count of a table of orders and a CRC-32 of each column in key order.

python -m bench.checksums source COMMAND...          a command that prints the rows
python -m bench.checksums lake WAREHOUSE DB.TABLE
"""

# pyarrow has no type hints.
# mypy: disable-error-code="import-untyped"

import json
import subprocess
import sys
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet
from pypaimon import CatalogFactory

from .orders import COLUMNS, KEY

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
STORED_SCHEMA = pa.schema([*SCHEMA, (SEQUENCE, pa.int64()), (KIND, pa.int8())])
INSERT, UPDATE_AFTER = 0, 2


def read_source(command: list[str]) -> pa.Table:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as client:
        rows = csv.read_csv(
            client.stdout,
            csv.ReadOptions(column_names=SCHEMA.names),
            csv.ParseOptions(delimiter="\t", quote_char=False),
            csv.ConvertOptions(column_types=SCHEMA, null_values=["NULL"], strings_can_be_null=True),
        )
    if client.returncode != 0:
        sys.exit(f"{command[0]} exited with {client.returncode}")
    return rows


def read_lake(warehouse: str, name: str) -> pa.Table:
    """pypaimon picks the files. It would merge them a row at a time, so Arrow does that."""
    table = CatalogFactory.create({"warehouse": warehouse}).get_table(name)
    parts = [SCHEMA.empty_table()]
    for split in table.new_read_builder().new_scan().plan().splits():
        if any(split.data_deletion_files or ()):
            sys.exit(f"{name} has deletion vectors, which this reader doesn't apply")
        files = [parquet.read_table(file.file_path, partitioning=None) for file in split.files]
        if not all(map(_has_right_days, files)):
            sys.exit(f"{name} has a row in the partition of another day")
        stored = (file.select(STORED_SCHEMA.names).cast(STORED_SCHEMA) for file in files)
        parts.append(_merge(pa.concat_tables(stored)))
    return pa.concat_tables(parts)


def checksums(rows: pa.Table) -> dict[str, int]:
    order = np.argsort(rows[KEY].to_numpy(), kind="stable")
    columns = {name: _crc(rows[name].combine_chunks().take(order)) for name in SCHEMA.names}
    return {"rows": rows.num_rows, **columns}


def _has_right_days(records: pa.Table) -> bool:
    if "pt" not in records.column_names:
        return True
    days = pc.strftime(records["create_at"].cast(pa.date32()), "%Y%m%d")
    return bool(days.equals(records["pt"].cast(pa.string())))


def _merge(records: pa.Table) -> pa.Table:
    """Keeps each key's last record, unless that one retracts the row."""
    keys, kinds = records[KEY].to_numpy(), records[KIND].to_numpy()
    order = np.lexsort((records[SEQUENCE].to_numpy(), keys))
    last = order[np.append(np.diff(keys[order]) != 0, True)]
    live = np.zeros(len(keys), dtype=bool)
    live[last] = np.isin(kinds[last], (INSERT, UPDATE_AFTER))
    return records.select(SCHEMA.names).filter(live)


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
    side, *arguments = sys.argv[1:]
    print(
        json.dumps(checksums(read_lake(*arguments) if side == "lake" else read_source(arguments)))
    )
