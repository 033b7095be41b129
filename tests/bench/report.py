"""Turns measurements into Markdown."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from support import tools

from . import peer
from .dataset import MYSQL_VERSION
from .measure import Cost
from .workloads import Workload

HEADINGS = (
    "Workload",
    "Program",
    "Wall",
    "Then, to its exit",
    "CPU",
    "MySQL's CPU",
    "Peak memory",
    "Wall ÷ limit's",
    "Peer's wall ÷ this",
)


@dataclass
class Result:
    workload: Workload
    limit: Cost
    inlet: Cost
    peer: Cost | None = None
    # Inlet's peak memory on a tenth of the rows and on all, by its budget.
    growth: dict[str, tuple[float, float]] = field(default_factory=dict)


@dataclass
class Section:
    tables: list[str]
    notes: list[str]


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def describe(cost: Cost, with_memory: bool = True) -> str:
    memory = f", {megabytes(cost.peak_bytes)}" if with_memory else ""
    closing = f" ({cost.closing_seconds:.2f} s more to its exit)" if cost.closing_seconds else ""
    return (
        f"{cost.wall_seconds:.2f} s{closing}, {cost.cpu_seconds:.2f} CPU s{memory}"
        f" (MySQL: {cost.server_cpu_seconds:.2f} CPU s)"
    )


def table(results: list[Result]) -> str:
    rows = []
    for result in results:
        # The limit needs less memory than this process, so its peak can't be measured from here.
        rows.append(_row(result, f"the limit, `{result.workload.limit_name}`", result.limit, False))
        rows.append(_row(result, "Inlet", result.inlet))
        if result.peer:
            rows.append(_row(result, "the peer", result.peer))
    return markdown(HEADINGS, rows)


def markdown(headings: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    rows = [headings, *body]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    padded = (map(str.ljust, row, widths) for row in rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return (
        f"Machine: {len(os.sched_getaffinity(0))} cores of"
        f" {model[1] if model else platform.machine()}, {memory / 2**30:.0f} GiB,"
        f" Linux {platform.release()}. MySQL runs on the same cores."
    )


def versions(inlet: Path) -> str:
    return f"Versions: {_version(inlet)}, MySQL {tools.MYSQL_RELEASES[MYSQL_VERSION]}."


def peer_note(start_up: Cost) -> str:
    return (
        f"The peer is Paimon {peer.PAIMON}'s `mysql_sync_database` with Flink {peer.FLINK} and"
        f" Flink CDC {peer.FLINK_CDC}'s MySQL source, on {_version(tools.java())}. It ran once."
        f" Its start-up, {start_up.wall_seconds:.1f} s and {start_up.cpu_seconds:.1f} CPU s on a"
        " table of one row, is taken off."
    )


def _row(result: Result, program: str, cost: Cost, with_memory: bool = True) -> list[str]:
    return [
        result.workload.title(),
        program,
        seconds(cost.wall_seconds),
        seconds(cost.closing_seconds) if cost.closing_seconds else "",
        seconds(cost.cpu_seconds),
        seconds(cost.server_cpu_seconds),
        megabytes(cost.peak_bytes) if with_memory else "",
        f"{cost.wall_seconds / result.limit.wall_seconds:.2f}",
        f"{result.peer.wall_seconds / cost.wall_seconds:.1f}" if result.peer else "",
    ]


def seconds(count: float) -> str:
    return f"{count:,.{2 if count < 10 else 1}f} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def _version(program: str | Path) -> str:
    finished = subprocess.run([program, "--version"], capture_output=True, text=True, check=False)
    return finished.stdout.partition("\n")[0] or f"{Path(program).name} of an unknown version"
