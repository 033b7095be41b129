"""Measures Inlet against the server's own limit and a Flink peer, and prints a table."""

import argparse
import math
import platform
import shlex
import shutil
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from support import tools
from support.mysql import MySqlError

from . import inlet, peer, report
from .dataset import Dataset, served
from .measure import BenchError, Cost, median, run_to_end
from .report import Result
from .workloads import WORKLOADS, Copy


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description=__doc__,
        epilog="Set INLET_BIN to measure that binary in place of a fresh release build.",
    )
    add = parser.add_argument
    add("--scale", type=float, default=1, metavar="F", help="multiplies the sizes (default: 1)")
    add("--workloads", default=",".join(WORKLOADS), metavar="NAMES", help="default: %(default)s")
    add("--runs", type=int, default=3, metavar="N", help="of the limit and of Inlet (default: 3)")
    add("--no-peer", action="store_true", help="skip the peer, which takes most of the time")
    add("--serve", action="store_true", help="only serve the data, to run Inlet by hand")
    arguments = parser.parse_args()
    arguments.workloads = list(dict.fromkeys(arguments.workloads.split(",")))
    for name in arguments.workloads:
        if name not in WORKLOADS:
            parser.error(f"no workload is called '{name}'; choose from {', '.join(WORKLOADS)}")
    if not 0 < arguments.scale < math.inf or arguments.runs < 1:
        parser.error("--scale and --runs must be above 0")
    return arguments


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def measure_limit(dataset: Dataset, runs: int) -> Cost:
    workload, log = dataset.workload, dataset.work_dir / "limit.log"
    costs = []
    for run in range(1, runs + 1):
        scratch = dataset.fresh_dir("limit")
        command = workload.limit_command(dataset.server, scratch)
        costs.append(run_to_end(command, dataset.server, log, keep_stdout=False))
        shutil.rmtree(scratch)
        say(f"{workload.name}: limit {run}/{runs}: {report.describe(costs[-1], with_memory=False)}")
    return median(costs)


def measure_inlet(program: Path, dataset: Dataset, runs: int) -> Cost:
    costs = []
    for run in range(1, runs + 1):
        costs.append(inlet.run(program, dataset))
        say(f"{dataset.workload.name}: Inlet {run}/{runs}: {report.describe(costs[-1])}")
        check(dataset, inlet.warehouse(dataset))
    return median(costs)


def measure_peer(classpath: str, datasets: list[Dataset], results: list[Result]) -> list[str]:
    """Adds the peer to `results`, and returns notes for the report."""
    with served(Copy(1)) as one_row:
        start_up = peer.run(classpath, one_row)
    say(f"peer's start-up: {report.describe(start_up)}")
    notes = [report.peer_note(start_up)]
    for dataset, result in zip(datasets, results, strict=True):
        name = dataset.workload.name
        if not dataset.workload.has_peer:
            continue
        dataset.workload.warm_up(dataset.server)
        cost = peer.run(classpath, dataset)
        say(f"{name}: peer, with its start-up: {report.describe(cost)}")
        check(dataset, peer.warehouse(dataset))
        result.peer = peer.without_start_up(cost, start_up)
        if result.peer is None:
            notes.append(f"`{name}` is too small to tell the peer's work from its start-up.")
    return notes


def check(dataset: Dataset, warehouse: Path) -> None:
    say(f"{dataset.workload.name}:   its {dataset.check(warehouse):,} rows equal the source")


def benchmark(program: Path, classpath: str | None, datasets: list[Dataset], runs: int) -> None:
    results = []
    for dataset in datasets:
        dataset.workload.warm_up(dataset.server)
        limit = measure_limit(dataset, runs)
        results.append(Result(dataset.workload, limit, measure_inlet(program, dataset, runs)))
    notes = [
        report.machine(),
        report.versions(program),
        f"The limit and Inlet: the median of {runs}. Every lake was equal to its source.",
    ]
    if classpath:
        say(f"\n{report.table(results)}\n\nNow the peer.")
        notes += measure_peer(classpath, datasets, results)
    say("".join(f"Pipeline, logs and tables: {dataset.work_dir}\n" for dataset in datasets))
    print(report.table(results), "", *(f"- {note}" for note in notes), sep="\n", flush=True)


def serve(program: Path, datasets: list[Dataset]) -> None:
    for dataset in datasets:
        workload = dataset.workload
        workload.warm_up(dataset.server)
        clear = shlex.join(["rm", "-rf", str(inlet.warehouse(dataset).parent)])
        limit = workload.limit_command(dataset.server, dataset.fresh_dir("limit"))
        print(f"# {workload.name}: Inlet, the limit, and a MySQL prompt")
        print(f"{clear}; {shlex.join(inlet.prepare(program, dataset))}")
        print(f"{shlex.join(limit)} >/dev/null")
        print(shlex.join(dataset.server.client()), end="\n\n", flush=True)
    say("Serving until Ctrl-C.")
    try:
        while True:
            time.sleep(3600)
    except KeyboardInterrupt:
        pass


def main() -> None:
    arguments = parse_arguments()
    if platform.system() != "Linux":
        raise BenchError("the benchmark measures through /proc, and needs Linux")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    program = inlet.binary(build=not arguments.serve)
    classpath = None if arguments.no_peer or arguments.serve else peer.install()
    with ExitStack() as servers:
        workloads = (WORKLOADS[name](arguments.scale) for name in arguments.workloads)
        datasets = [servers.enter_context(served(workload)) for workload in workloads]
        if arguments.serve:
            serve(program, datasets)
        else:
            benchmark(program, classpath, datasets, arguments.runs)


if __name__ == "__main__":
    try:
        main()
    except (BenchError, MySqlError, tools.ToolError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")
