"""Builds Inlet, and runs it on a dataset."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from support import mysql, tools

from .dataset import Dataset
from .measure import BenchError, Cost, run_to_end
from .report import say
from .workloads import CHECKPOINT_SECONDS, DATABASE, PARALLELISM


def binary(build: bool = True) -> Path:
    if given := os.environ.get("INLET_BIN"):
        if build and not shutil.which(given):
            raise BenchError(f"INLET_BIN is {given}, which isn't a program")
        return Path(shutil.which(given) or given).resolve()
    target = Path(os.environ.get("CARGO_TARGET_DIR") or tools.cache_dir() / "target").resolve()
    if build:
        cargo = tools.require("cargo", fix="install Rust (see https://rustup.rs)")
        command = [cargo, "build", "--release", "--locked", f"--target-dir={target}"]
        command += ["--bins", "--example", "writer_bench"]
        if subprocess.run(command, cwd=tools.REPOSITORY, check=False).returncode != 0:
            raise BenchError("Inlet didn't build")
    return target / "release" / "inlet"


def warehouse(dataset: Dataset) -> Path:
    return dataset.work_dir / "inlet" / "warehouse"


def command(program: Path, dataset: Dataset) -> list[str]:
    state = dataset.work_dir / "inlet" / "state"
    return [str(program), "run", str(dataset.work_dir / "pipeline.yaml"), "--state", str(state)]


def prepare(
    program: Path,
    dataset: Dataset,
    sections: Mapping[str, object] | None = None,
    flags: Sequence[str] = ("--until-caught-up",),
) -> list[str]:
    """Writes the pipeline file, clears what an earlier run left, and returns the command.

    `sections` replace or add to those of the workload.
    """
    _write_pipeline(dataset, {}, sections or {})
    dataset.fresh_dir("inlet")
    return [*command(program, dataset), *flags]


def run(
    program: Path,
    dataset: Dataset,
    source_options: Mapping[str, str] | None = None,
    keeps_lake: bool = False,
    flags: Sequence[str] = (),
) -> Cost:
    """From a new state. As the peer's, its wall time ends with the commit of the last row."""
    _write_pipeline(dataset, source_options or {}, {})
    dataset.fresh_dir("inlet/state" if keeps_lake else "inlet")
    whole = [*command(program, dataset), "--until-caught-up", *flags]
    cost = run_to_end(whole, dataset.server, dataset.work_dir / "inlet.log", keep_stdout=True)
    closing = time.time() - max(_append_times(warehouse(dataset)))
    return replace(cost, wall_seconds=cost.wall_seconds - closing, closing_seconds=closing)


def _append_times(lake: Path) -> Iterator[float]:
    """When each got its name, and so could be seen."""
    for path in lake.glob("*/*/snapshot/snapshot-*"):
        if json.loads(path.read_bytes())["commitKind"] == "APPEND":
            yield path.stat().st_ctime


def check(dataset: Dataset) -> None:
    rows = dataset.check(warehouse(dataset))
    say(f"{dataset.workload.name}:   the lake equals the source (rows: {rows:,})")


def _write_pipeline(
    dataset: Dataset, source_options: Mapping[str, str], more: Mapping[str, object]
) -> None:
    workload = dataset.workload
    sections = {
        "source": {
            "type": "mysql",
            "hostname": mysql.HOST,
            "port": str(dataset.server.port),
            "username": mysql.USER,
            "password": mysql.PASSWORD,
            "server-id": "5400-5404",
            "tables": rf"{DATABASE}.\.*",
            **workload.source_options(),
            **source_options,
        },
        "sink": {
            "type": "paimon",
            "catalog.properties.metastore": "filesystem",
            "catalog.properties.warehouse": str(warehouse(dataset).relative_to(dataset.work_dir)),
            **{f"table.properties.{key}": value for key, value in workload.table_options().items()},
        },
        "pipeline": {
            "name": workload.name,
            "parallelism": str(PARALLELISM),
            "execution.checkpointing.interval": f"{CHECKPOINT_SECONDS}s",
        },
    }
    # JSON is YAML too.
    text = json.dumps({**sections, **workload.rules(), **more}, indent=2)
    (dataset.work_dir / "pipeline.yaml").write_text(text)
