"""A pytest plugin that fails an unexpected skip in CI, so that no test passes by not running."""

import os
import re
from collections.abc import Generator

import pytest

from .tools import REPOSITORY

SHARED = REPOSITORY.parent / "shared"
# These are the reasons of long runs that nobody asked for, and of tests for another server.
EXPECTED = re.compile(r"needs INLET_TEST_\w+=1|only on .+|this server has no GTIDs")

Report = pytest.TestReport | pytest.CollectReport


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, Report, Report]:
    return _judged((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report() -> Generator[None, Report, Report]:
    return _judged((yield))


def _judged(report: Report) -> Report:
    # An expected failure also counts as skipped, but has no such tuple.
    if os.environ.get("CI") == "true" and report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        lacks_shared_data = str(SHARED) in reason and not SHARED.is_dir()
        if not (EXPECTED.fullmatch(reason) or lacks_shared_data):
            report.outcome = "failed"
            report.longrepr = f"CI allows no skip for this reason: {reason}"
    return report
