"""A pipeline whose converter writes its own version into each row."""

from pathlib import Path
from typing import Any

from .inlet import Process, Result, run_inlet
from .pipeline import Pipeline
from .plugins import PROBE, address, probe_version, use_plugin
from .status import get

FAILS_ON_ROWS, FAILS_TO_OPEN = 9999, 9998


def stamp_rows(pipeline: Pipeline) -> Pipeline:
    pipeline.database.execute("CREATE TABLE items (id INT PRIMARY KEY, stamp TEXT)")
    use_plugin(pipeline, PROBE, {"mode": "stamp"})
    return pipeline


def swap(process: Process, component: Path, name: str = "custom", *flags: str) -> Result:
    return run_inlet("plugin", "swap", name, component, "--addr", address(process), *flags)


def history(process: Process) -> Any:
    return get(process, "/plugins/custom/history")["versions"]


def version(pipeline: Pipeline, number: int) -> Path:
    return probe_version(number, pipeline.file.with_name(f"{number}.wasm"))


def stamped(*versions: int) -> list[dict[str, Any]]:
    """The rows from the key 1 on, as these versions write them."""
    return [{"id": key, "stamp": f"INLET-PROBE-{n:04}"} for key, n in enumerate(versions, 1)]


def expect_next_row_by(pipeline: Pipeline, *versions: int) -> None:
    """Adds a row. `versions` are those of all rows, this one last."""
    pipeline.database.insert("items", [(len(versions), None)])
    pipeline.wait_for_rows("items", stamped(*versions))
