"""An hour of changes, schema changes and scrapes, to see whether the memory grows."""

import re
import time
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, build_opener

from support.mysql import HOST, free_port

from . import inlet, report, steady
from .dataset import execute, served
from .measure import Meter, failure, run_to_end, start
from .report import Section, say
from .workloads import DATABASE, Tables, scaled

TABLES = 1_000
MINUTES = 60
PARTS = 6
CHANGES_A_SECOND = 500
SAMPLE_SECONDS = 5
# Snapshots then expire for most of the hour.
SETTINGS = {"snapshot.time-retained": "3 min"}


def _resident_bytes(pid: int) -> int:
    found = re.search(r"VmRSS:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def _schema_change(step: int, tables: int) -> str:
    """Each adds a column, which the inserts needn't name, or drops the one that the last added."""
    change = "DROP COLUMN extra" if step % 2 else "ADD COLUMN extra INT INVISIBLE"
    return f"ALTER TABLE {DATABASE}.orders_{step // 2 % tables} {change};"


def measure(program: Path, scale: float) -> Section:
    address, rows, steps = f"{HOST}:{free_port()}", [], 0
    scraper = build_opener(ProxyHandler({}))
    with served(Tables(scaled(TABLES, scale))) as dataset:
        dataset.workload.warm_up(dataset.server)
        count, log = dataset.workload.size, dataset.work_dir / "soak.log"
        options = {**dataset.workload.table_options(), **SETTINGS}
        sink = {
            "type": "paimon",
            "catalog.properties.warehouse": str(inlet.warehouse(dataset)),
            **{f"table.properties.{key}": value for key, value in options.items()},
        }
        flags = ("--listen", address, "-D", "schema.change.behavior=evolve")
        command = inlet.prepare(program, dataset, {"sink": sink}, flags)
        with log.open("wb") as output:
            process = start(command, output, output)
        dataset.note_change()
        changes, meter, began = steady.Changes(count), Meter(dataset.server), time.monotonic()
        try:
            for part in range(1, PARTS + 1):
                samples: list[int] = []
                end = began + MINUTES * 60 * scale * part / PARTS
                # It ends with no column added.
                while time.monotonic() < end or not samples or steps % 2:
                    execute(dataset.server, changes.paced(SAMPLE_SECONDS, CHANGES_A_SECOND))
                    execute(dataset.server, [_schema_change(steps, count)])
                    steps += 1
                    if process.poll() is not None:
                        raise failure(f"Inlet exited with {process.returncode}", log)
                    for route in ("metrics", "status", "tables"):
                        scraper.open(f"http://{address}/{route}").read()
                    samples.append(_resident_bytes(process.pid))
                files = len(list(Path(f"/proc/{process.pid}/fd").iterdir()))
                sizes = map(report.megabytes, (median(samples), max(samples)))
                rows.append(
                    [f"to minute {(time.monotonic() - began) / 60:.0f}", *sizes, str(files)]
                )
                say(f"soak: {'; '.join(rows[-1])}")
            peak = meter.cost_so_far(process.pid).peak_bytes
        finally:
            process.terminate()
            process.wait()
        run_to_end(
            [*inlet.command(program, dataset), *flags[2:], "--until-caught-up"],
            dataset.server,
            dataset.work_dir / "end.log",
            keep_stdout=True,
        )
        inlet.check(dataset)
    headings = (f"`soak`, {count:,} tables", "Median memory", "Highest sample", "Open files")
    note = (
        f"One run, of {steps * SAMPLE_SECONDS * CHANGES_A_SECOND:,} changes and"
        f" {steps:,} schema changes. The peak was {report.megabytes(peak)}."
    )
    return Section([report.markdown(headings, rows)], [note])
