"""Holds a run's figures against the goals. One that the run didn't measure is left out."""

from collections.abc import Iterator
from typing import NamedTuple

from . import report
from .budget import BUDGET_BYTES
from .measure import Cost
from .report import Result, Section
from .steady import Steady
from .workloads import CHECKPOINT_SECONDS

# The peak on ten times the rows may be this much higher, and still count as flat.
FLAT = 1.25


class Goal(NamedTuple):
    name: str
    measured: float
    bound: float
    unit: str = ""
    is_minimum: bool = False

    def row(self) -> list[str]:
        holds = self.measured >= self.bound if self.is_minimum else self.measured <= self.bound
        digits = 0 if self.measured >= 100 else 1 if self.measured >= 10 else 2
        return [
            self.name,
            f"{'≥' if self.is_minimum else '≤'} {self.bound:,.4g}{self.unit}",
            f"{self.measured:,.{digits}f}{self.unit}",
            "yes" if holds else "**no**",
        ]


def section(results: dict[str, Result], steady: Steady | None, budget: dict[str, Cost]) -> Section:
    goals = [*_speed(results), *_many_tables(results, steady), *_memory(results, steady, budget)]
    rows = [goal.row() for goal in goals]
    return Section(
        [report.markdown(("Measure", "Goal", "Measured", "Holds"), rows)] if rows else [], []
    )


def _speed(results: dict[str, Result]) -> Iterator[Goal]:
    limits = {
        "copy": ("`copy`: wall ÷ the server's own scan", 1.25),
        "follow": ("`follow`: wall ÷ the raw binlog download", 1.5),
        "skip": ("`skip`: wall ÷ the raw binlog download", 1),
    }
    for name, (title, bound) in limits.items():
        if result := results.get(name):
            yield Goal(title, result.inlet.wall_seconds / result.limit.wall_seconds, bound)
    if (shards := results.get("shards")) and (follow := results.get("follow")):
        ratio = shards.inlet.cpu_seconds / follow.inlet.cpu_seconds
        yield Goal("`shards`: CPU ÷ `follow`'s", ratio, 1.5)


def _many_tables(results: dict[str, Result], steady: Steady | None) -> Iterator[Goal]:
    few, many = results.get("tables-1000"), results.get("tables-25000")
    if few and few.peer:
        ratio = few.peer.wall_seconds / few.inlet.wall_seconds
        yield Goal(f"{few.workload.title()}: the peer's wall ÷ ours", ratio, 50, is_minimum=True)
    if few and many:
        each = [result.inlet.wall_seconds / result.workload.size for result in (few, many)]
        title = f"{many.workload.title()}: time a table ÷ that at {few.workload.size:,}"
        yield Goal(title, each[1] / each[0], 1.3)
    if many:
        yield Goal(f"{many.workload.title()}: memory", many.inlet.peak_bytes / 1e6, 1000, " MB")
    if steady and many:
        yield Goal("`steady`: lag, 99th percentile", steady.lag_99, CHECKPOINT_SECONDS + 3, " s")
        yield Goal("`steady`: memory", steady.loaded.peak_bytes / 1e6, 1000, " MB")
        yield Goal("`steady`: share of a core when idle", steady.idle_share * 100, 2, "%")
        ratio = steady.restart.wall_seconds / many.inlet.wall_seconds
        yield Goal("`steady`: a restart's wall ÷ the first start's", ratio, 0.1)


def _memory(
    results: dict[str, Result], steady: Steady | None, budget: dict[str, Cost]
) -> Iterator[Goal]:
    for name in ("copy", "follow"):
        if (result := results.get(name)) and result.peer:
            yield Goal(
                f"`{name}`: memory ÷ the peer's",
                result.inlet.peak_bytes / result.peer.peak_bytes,
                0.1,
            )
        for given, (tenth, whole) in result.growth.items() if result else ():
            title = f"`{name}`, a budget of {given}: memory ÷ the {report.megabytes(tenth)}"
            yield Goal(f"{title} on a tenth of the rows", whole / tenth, FLAT)
    busy = {f"{steady.tables:,} busy tables": steady.busy} if steady else {}
    for title, cost in (busy | budget).items():
        yield Goal(f"Memory ÷ the budget: {title}", cost.peak_bytes / BUDGET_BYTES, 1)
