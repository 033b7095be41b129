"""The `upserts` and `commits` parts: Inlet's Paimon writer with no MySQL, and Java's beside it."""

import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from support import oracle, tools

from . import report
from .measure import BenchError, Cost, median, run_to_end
from .report import Section, say
from .workloads import CHECKPOINT_SECONDS

JAVA_PAIMON = oracle.VERSIONS[-1]
UPSERTS, WRITES_FOR_A_KEY = 10_000_000, 5
OPTIONS = ("bucket=16", "file.compression=snappy")
MODES = {"merge on read": (), "copy on write": ("full-compaction.delta-commits=1",)}
SCANS = 5
COMMITS, ROWS_IN_A_COMMIT, COMMIT_KEYS, PARTS = 10_000, 100, 20_000, 5
# An hour's snapshots would be all of them.
COMMIT_OPTIONS = ("bucket=2", "snapshot.num-retained.max=100")


def _harness(program: Path) -> Path:
    path = program.parent / "examples" / "writer_bench"
    if not path.exists():
        raise BenchError(f"{path} is missing: build with --bins --example writer_bench")
    return path


def _java(*arguments: object) -> list[str]:
    jars = oracle.jars(JAVA_PAIMON)
    classes = oracle.compiled("paimon-peer", jars, "bench/PaimonPeer.java")
    flags = ["-Xmx4g", "-XX:+UseParallelGC", "-classpath", f"{classes}{os.pathsep}{jars}"]
    return [tools.java(), *flags, "PaimonPeer", *map(str, arguments)]


def _write(command: Sequence[str], warehouse: Path) -> tuple[Cost, list[str]]:
    """Also gives what it printed."""
    shutil.rmtree(warehouse, ignore_errors=True)
    log = warehouse.with_suffix(".log")
    return run_to_end(command, None, log, keep_stdout=True), log.read_text().split()


def _scan_seconds(warehouses: Sequence[Path]) -> list[float]:
    """The tables take turns in one JVM, whose first turn doesn't count."""
    command = _java("scan", *list(warehouses) * (1 + SCANS))
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    if len({line.split()[1] for line in lines}) != 1:
        raise BenchError("the two writers' tables differ")
    seconds, count = [float(line.split()[0]) for line in lines], len(warehouses)
    return [statistics.median(seconds[count + index :: count]) for index in range(count)]


def measure_upserts(program: Path, scale: float, runs: int) -> Section:
    size = max(WRITES_FOR_A_KEY, round(UPSERTS * scale))
    amounts, rows = [str(size), str(size // WRITES_FOR_A_KEY)], []
    with tempfile.TemporaryDirectory(dir=tools.cache_dir()) as folder:
        ours, theirs = Path(folder, "inlet"), Path(folder, "java")
        for mode, more in MODES.items():
            options = [*OPTIONS, *more]
            command = [str(_harness(program)), str(ours), *amounts, f"{CHECKPOINT_SECONDS}s"]
            inlet = median([_write([*command, *options], ours)[0] for _ in range(runs)])
            whole, own = _write(
                _java("write", theirs, *amounts, CHECKPOINT_SECONDS, *options), theirs
            )
            java = replace(whole, wall_seconds=float(own[-2]), cpu_seconds=float(own[-1]))
            say(
                f"upserts, {mode}: Inlet {inlet.wall_seconds:.1f} s, Java {java.wall_seconds:.1f} s"
            )
            scans = _scan_seconds([ours, theirs])
            for name, cost, scan in zip(["Inlet", "Java"], [inlet, java], scans, strict=True):
                times = [f"{seconds:.1f} s" for seconds in (cost.wall_seconds, cost.cpu_seconds)]
                memory, ratio = (
                    f"{cost.peak_bytes / 1e6:,.0f} MB",
                    java.wall_seconds / cost.wall_seconds,
                )
                rows.append([mode, name, *times, memory, f"{ratio:.1f}", f"{scan:.2f} s"])
    headings = ("Mode", "Writer", "Wall", "CPU", "Peak memory", "Java's wall ÷ this", "Java's scan")
    note = (
        f"`upserts`: {size:,} rows over {size // WRITES_FOR_A_KEY:,} keys. Inlet: the median of"
        f" {runs}. Java Paimon {JAVA_PAIMON} ran once, without its start-up. Scans: the median of"
        f" {SCANS}. Both writers' tables had the same checksum."
    )
    return Section([report.markdown(headings, rows)], [note])


def measure_commits(program: Path, scale: float) -> Section:
    """Files are counted at each part's end, while the writer goes on."""
    part, rows = max(1, round(COMMITS * scale) // PARTS), []
    with tempfile.TemporaryDirectory(dir=tools.cache_dir()) as folder:
        warehouse, counts, micros = Path(folder, "inlet"), [], []
        amounts = map(str, (part * PARTS * ROWS_IN_A_COMMIT, COMMIT_KEYS, ROWS_IN_A_COMMIT))
        command = [str(_harness(program)), str(warehouse), *amounts, *COMMIT_OPTIONS]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            for line in writer.stdout or ():
                micros.append(int(line))
                if len(micros) % part == 0:
                    counts.append(sum(len(names) for _, _, names in os.walk(warehouse)))
                    say(f"commits: {counts[-1]} files after {len(micros)}")
        if writer.returncode != 0:
            raise BenchError("the writer failed")
    for index, files in enumerate(counts):
        times = sorted(micros[index * part : (index + 1) * part])
        spread = [f"{times[len(times) * share // 100] / 1000:.1f} ms" for share in (50, 99)]
        rows.append([f"{index * part + 1:,} to {(index + 1) * part:,}", *spread, f"{files:,}"])
    note = (
        f"`commits`: {ROWS_IN_A_COMMIT} rows in each, over {COMMIT_KEYS:,} keys, with"
        f" {' and '.join(COMMIT_OPTIONS)}. A time covers the flush, the commit and any wait for"
        " compaction. Files are all those in the table's folder."
    )
    headings = ("Commits", "Median", "99th percentile", "Files at the end")
    return Section([report.markdown(headings, rows)], [note])
