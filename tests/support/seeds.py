"""INLET_TEST_SEEDS=100, or 40-60, gives the random tests other seeds than CI's few."""

import os


def seeds(usual: int) -> range:
    first, _, end = os.environ.get("INLET_TEST_SEEDS", str(usual)).rpartition("-")
    return range(int(first or 0), int(end))
