"""What each release has stored, which every later one must open.

`python -m support.releases` records this release's into tests/releases, once, before it's released.
The pipeline replays the first half of the example's binlog through a swapped-in component, and dies
with its commit still to be made.
"""

import shutil
import signal
import struct
import tempfile
from pathlib import Path

import yaml

from .inlet import run_inlet
from .tools import REPOSITORY

FOLDER = REPOSITORY / "tests" / "releases"
BINLOG = REPOSITORY / "examples" / "binlog" / "binlog.000001"
COMMIT_EVENT = 16
PIPELINE = {
    "source": {"type": "mysql", "binlog.files": [BINLOG.name], "tables": "shop.orders"},
    "transform": [
        {
            "source-table": "shop.orders",
            "projection": r"\*, __data_event_type__ AS op",
            "converter-after-transform": "SOFT_DELETE",
        }
    ],
    "sink": {"type": "paimon", "catalog.properties.warehouse": "lake"},
    "pipeline": {"name": "kept", "local-time-zone": "UTC"},
}


def _commit_ends(binlog: bytes) -> list[int]:
    ends, start = [], 4
    while start < len(binlog):
        kind, _, size = struct.unpack_from("<BII", binlog, start + 4)
        start += size
        ends += [start] if kind == COMMIT_EVENT else []
    return ends


def record() -> None:
    version = run_inlet("--version").succeeded().stdout.split()[-1]
    binlog = BINLOG.read_bytes()
    ends = _commit_ends(binlog)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        file, state = folder / "pipeline.yaml", folder / "state"
        file.write_text(yaml.safe_dump(PIPELINE, sort_keys=False))
        for name, bundled in {"converter": "soft-delete", "sink": "webhook"}.items():
            shutil.copy(REPOSITORY / "plugins/dist" / f"{bundled}.wasm", folder / f"{name}.wasm")
        (folder / BINLOG.name).write_bytes(binlog[: ends[0]])
        run_inlet("run", file, "--state", state).succeeded()
        run_inlet(
            "plugin", "swap", "SOFT_DELETE", folder / "converter.wasm", "--state", state
        ).succeeded()
        (folder / BINLOG.name).write_bytes(binlog[: ends[len(ends) // 2]])
        crash = {"INLET_CRASH_AT": "after-checkpoint-stored"}
        assert run_inlet("run", file, "--state", state, env=crash).code == -signal.SIGABRT
        run_inlet("savepoint", folder / "savepoint", "--state", state).succeeded()
        (folder / BINLOG.name).write_bytes(binlog)
        shutil.copytree(folder, FOLDER / version, ignore=shutil.ignore_patterns("lock"))


if __name__ == "__main__":
    record()
