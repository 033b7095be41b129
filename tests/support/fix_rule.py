"""A pytest plugin that holds every test to the rule that a fix works as printed.

It acts when a test's body has passed, and before any fixture is torn down, so the test's own steps
aren't disturbed, and its servers and proxies are still there.
"""

import json
import re
import shlex
from collections.abc import Generator

import pytest

from . import inlet
from .inlet import Process, Result, run_inlet
from .pipeline import Pipeline
from .printed_fixes import PrintedFix, fixes_in, flaws_of, mends, printed_fixes, run_in_shell
from .source_judge import assert_equals_source, base_tables

MARKER = "fix_not_followed"
# With these, the user chooses a table that differs from its source.
KEEPS_ROWS = re.compile(r"--keep-rows|ignore-delete|ignore-retract")
# The flags that `verify` shares with `run`. Each takes a value.
SHARED_FLAGS = ("--state", "--shard", "-D", "--global-config", "--catalogs", "--at")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}(reason): why its last refusal's fix can't work")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup() -> None:
    inlet.started.clear()
    inlet.results.clear()


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Function) -> Generator[None, None, None]:
    yield
    if marker := item.get_closest_marker(MARKER):
        assert marker.args, f"{MARKER} needs a reason"
    else:
        for pipeline in {made for made in item.funcargs.values() if isinstance(made, Pipeline)}:
            follow_standing_fixes(pipeline)
    assert_all_can_be_pasted()


def assert_all_can_be_pasted() -> None:
    outputs = {text for run in inlet.started for text in (run.output, run.log)}
    outputs |= {text for result in inlet.results for text in (result.stdout, result.stderr)}
    fixes = {fix for output in outputs for fix in fixes_in(output)}
    flaws = sorted({f"{flaw}: {fix}" for fix in fixes for flaw in flaws_of(fix)})
    assert not flaws, "a fix can't be pasted:\n" + "\n".join(flaws)


def follow_standing_fixes(pipeline: Pipeline) -> None:
    """Pastes the command of each refusal that is left, runs again, and compares those tables."""
    if not (run := pipeline.last_run) or run not in inlet.started:
        return
    refusals = _standing_refusals(pipeline, run)
    commands = list(dict.fromkeys(filter(None, (fix.ready_command for fix in refusals))))
    if not commands:
        return
    env = {**(pipeline.bucket.environment() if pipeline.bucket else {}), **run.env}
    env.pop("INLET_CRASH_AT", None)
    for command in commands:
        print(f"--- pasting: {command}")
        pasted = run_in_shell(command, env)
        assert pasted.code == 0, f"the fix is refused: {command}\n{pasted.stderr}"
    if not run.has_ended:
        run.stop()

    result = pipeline.attempt_again()
    left_to_the_user = {fix.fix for fix in refusals if not fix.ready_command}
    left = {fix.fix for fix in printed_fixes(result)}
    has_helped = result.code == 0 or (left and left <= left_to_the_user)
    assert has_helped, f"the fix didn't help: {commands}\n{result.stderr}"
    for command in commands:
        if not KEEPS_ROWS.search(command):
            _assert_equal(pipeline, run, shlex.split(command))


def _standing_refusals(pipeline: Pipeline, run: Process) -> list[PrintedFix]:
    """Those of the last run and of the commands after it, unless the test has acted on them."""
    refusals = [] if run.code is None else _errors_of(run)
    has_acted = False
    for command in inlet.started[inlet.started.index(run) + 1 :]:
        if command.code == 0 and mends(" ".join(["inlet", *command.arguments])):
            refusals, has_acted = [], True
        elif command.code and command.arguments[0] != "run":
            refusals += _errors_of(command)
    if not any(PrintedFix("", fix).ready_command for fix in fixes_in(run.log)):
        return refusals

    # The log doesn't tell which of its fixes still hold, so ask again.
    if run.code is None and (address := re.search(r"listening on ([\w.:\[\]]+)", run.log)):
        asked = run_inlet("status", "--addr", address[1], "--format", "json", env=run.env)
        tables = json.loads(asked.succeeded().stdout)["attention"]["tables"]
        paused = [table for table in tables if table["state"] == "paused"]
        return refusals + [PrintedFix(table["reason"], table["fix"]) for table in paused]
    if has_acted or (not refusals and " is paused" in run.log):
        if run.code is None:
            run.stop()
        return printed_fixes(pipeline.attempt_again())
    return refusals


def _errors_of(process: Process) -> list[PrintedFix]:
    return printed_fixes(Result(process.code or 0, "", process.log))


def _assert_equal(pipeline: Pipeline, run: Process, command: list[str]) -> None:
    sink = pipeline.document["sink"]
    if not any(one["type"] == "paimon" for one in (sink if isinstance(sink, list) else [sink])):
        # No other sink can be read back.
        return
    place = 3 if command[1] == "table" else 2
    pattern = command[command.index("--") + 1 if "--" in command else place]
    database, _, name = pattern.partition(".")
    tables = base_tables(pipeline.database, database) if database == pipeline.database.name else []
    # A table that merges rows has each key only once after an overwrite.
    merges = "table.properties.merge-engine" in pipeline.sink and "--overwrite" not in command
    if name in tables and _is_plain_copy(pipeline) and not merges:
        assert_equals_source(pipeline.database, pipeline.table(name))
        return
    pairs = zip(run.arguments, run.arguments[1:], strict=False)
    flags = [word for pair in pairs if pair[0] in SHARED_FLAGS for word in pair]
    compared = run_inlet("verify", pipeline.file, f"--tables={pattern}", *flags, env=run.env)
    assert compared.code == 0, f"{pattern} differs:\n{compared.stdout}{compared.stderr}"


def _is_plain_copy(pipeline: Pipeline) -> bool:
    document = pipeline.document
    has_rules = document.get("transform") or document.get("route")
    has_own_ends = document["source"] is pipeline.source and document["sink"] is pipeline.sink
    return has_own_ends and not has_rules
