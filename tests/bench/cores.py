"""What a second core gains on `follow`, and what its single threads cost."""

import os
import time
from pathlib import Path

from . import inlet, report
from .dataset import Dataset
from .measure import Cost, failure, median, start
from .report import Section

SAMPLE_SECONDS = 0.01
SINGLE_THREADS = {
    "binlog": "reading the socket, and checksums",
    "source": "transactions, and gathering rows by table",
    "main": "partitions, buckets and checkpoints",
}


def measure(program: Path, dataset: Dataset, runs: int, unconfined: Cost) -> Section:
    cores = os.sched_getaffinity(0)
    # A child starts with its parent's.
    os.sched_setaffinity(0, {min(cores)})
    try:
        costs = [inlet.run(program, dataset) for _ in range(runs)]
    finally:
        os.sched_setaffinity(0, cores)
    inlet.check(dataset)
    alone, changes = median(costs), dataset.workload.size
    by_cores = [
        [
            str(count),
            report.seconds(cost.wall_seconds),
            report.seconds(cost.cpu_seconds),
            f"{alone.wall_seconds / cost.wall_seconds:.2f}",
        ]
        for count, cost in ((1, alone), (len(cores), unconfined))
    ]
    seconds = _thread_seconds(program, dataset)
    inlet.check(dataset)
    parts = {f"The thread for {job}": seconds.pop(name) for name, job in SINGLE_THREADS.items()}
    parts["The pools: decoding, sorting, Parquet, compaction"] = sum(seconds.values())
    parts["MySQL, which sends the binlog on one thread"] = unconfined.server_cpu_seconds
    by_thread = [[name, f"{spent / changes * 1e9:,.0f} ns"] for name, spent in parts.items()]
    tables = [
        report.markdown(("`follow`: Inlet's cores", "Wall", "CPU", "Speed-up"), by_cores),
        report.markdown(("`follow`: threads", "CPU a change"), by_thread),
    ]
    return Section(
        tables, ["MySQL may use every core in both rows. The threads are from one more run."]
    )


def _thread_seconds(program: Path, dataset: Dataset) -> dict[str, float]:
    """By the threads' names. Their counts go when they end, so they're read as the run goes."""
    log, spent = dataset.work_dir / "inlet.log", {}
    with log.open("wb") as output:
        process = start(inlet.prepare(program, dataset), output, output)
    while process.poll() is None:
        try:
            for task in Path(f"/proc/{process.pid}/task").iterdir():
                name = (
                    "main" if task.name == str(process.pid) else (task / "comm").read_text().strip()
                )
                spent[task.name] = (name, int((task / "schedstat").read_text().split()[0]) / 1e9)
        except (FileNotFoundError, ProcessLookupError):
            pass
        time.sleep(SAMPLE_SECONDS)
    if process.returncode != 0:
        raise failure(f"Inlet exited with {process.returncode}", log)
    names = {name for name, _ in spent.values()}
    return {name: sum(seconds for own, seconds in spent.values() if own == name) for name in names}
