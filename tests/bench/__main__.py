"""Measures Inlet against the server's own limit and its peers, and prints tables."""

import argparse
import math
import platform
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from support import tools
from support.fluss_cluster import FlussError
from support.mysql import MySqlError
from support.oracle import OracleError

from . import fluss, inlet, peer, plugins, report, writers
from .dataset import Dataset, served
from .measure import BenchError, Cost, median, run_to_end
from .report import Result, Section, say
from .workloads import WORKLOADS, Copy, Follow

# Those that have a table of their own come last.
NAMES = (*WORKLOADS, "upserts", "commits", "fluss", "plugins")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description=__doc__,
        epilog="Set INLET_BIN to measure that binary in place of a fresh release build.",
    )
    add = parser.add_argument
    add("--scale", type=float, default=1, metavar="F", help="multiplies the sizes (default: 1)")
    add("--workloads", default=",".join(NAMES), metavar="NAMES", help="default: %(default)s")
    languages = ",".join(plugins.LANGUAGES)
    add(
        "--languages", default=languages, metavar="NAMES", help="of `plugins`; default: %(default)s"
    )
    add("--runs", type=int, default=3, metavar="N", help="of the limit and of Inlet (default: 3)")
    add("--no-peer", action="store_true", help="skip the Flink peer, which takes most of the time")
    add("--serve", action="store_true", help="only serve the data, to run Inlet by hand")
    arguments = parser.parse_args()

    def chosen(kind: str, text: str, choices: Sequence[str]) -> list[str]:
        for name in text.split(","):
            if name not in choices:
                parser.error(f"no {kind} is called '{name}'; choose from {', '.join(choices)}")
        return list(dict.fromkeys(text.split(",")))

    arguments.workloads = chosen("workload", arguments.workloads, NAMES)
    arguments.languages = chosen("language", arguments.languages, plugins.LANGUAGES)
    if arguments.serve and WORKLOADS.keys().isdisjoint(arguments.workloads):
        parser.error(f"--serve needs one of the workloads {', '.join(WORKLOADS)}")
    if not 0 < arguments.scale < math.inf or arguments.runs < 1:
        parser.error("--scale and --runs must be above 0")
    return arguments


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


def benchmark(
    program: Path, classpath: str | None, datasets: list[Dataset], runs: int
) -> list[Result]:
    results = []
    for dataset in datasets:
        dataset.workload.warm_up(dataset.server)
        limit = measure_limit(dataset, runs)
        results.append(Result(dataset.workload, limit, measure_inlet(program, dataset, runs)))
    notes = [f"The limit and Inlet: the median of {runs}. Every lake was equal to its source."]
    if classpath:
        say(f"\n{report.table(results)}\n\nNow the peer.")
        notes += measure_peer(classpath, datasets, results)
    say("".join(f"Pipeline, logs and tables: {dataset.work_dir}\n" for dataset in datasets))
    show(Section([report.table(results)], notes))
    return results


def measure_plugins(program: Path, arguments: argparse.Namespace, results: list[Result]) -> Section:
    """Takes `follow`'s cost from `results`, if it has already run."""
    workload = WORKLOADS[Follow.name](arguments.scale)
    assert isinstance(workload, Follow)
    costs = [result.inlet for result in results if result.workload.name == workload.name]
    if not costs:
        with served(workload) as dataset:
            workload.warm_up(dataset.server)
            costs.append(measure_inlet(program, dataset, arguments.runs))
    follow = plugins.Baseline(workload.transactions, costs[0].cpu_seconds)
    return plugins.measure(program, arguments.scale, arguments.runs, arguments.languages, follow)


def show(section: Section) -> None:
    notes = "\n".join(f"- {note}" for note in section.notes)
    print(*section.tables, notes, sep="\n\n", end="\n\n", flush=True)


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
    names = [name for name in arguments.workloads if name in WORKLOADS]
    classpath = None if arguments.no_peer or arguments.serve or not names else peer.install()
    results = []
    with ExitStack() as servers:
        workloads = (WORKLOADS[name](arguments.scale) for name in names)
        datasets = [servers.enter_context(served(workload)) for workload in workloads]
        if arguments.serve:
            serve(program, datasets)
            return
        if datasets:
            results = benchmark(program, classpath, datasets, arguments.runs)
    if "upserts" in arguments.workloads:
        show(writers.measure_upserts(program, arguments.scale, arguments.runs))
    if "commits" in arguments.workloads:
        show(writers.measure_commits(program, arguments.scale))
    if "fluss" in arguments.workloads:
        show(fluss.measure(program, arguments.scale, arguments.runs))
    if "plugins" in arguments.workloads:
        show(measure_plugins(program, arguments, results))
    print(report.machine(), report.versions(program), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, FlussError, MySqlError, OracleError, tools.ToolError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")
