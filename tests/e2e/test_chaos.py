"""After faults of every kind, the lake equals the source, and has each change once.

INLET_TEST_FAULTS=500 makes the first two tests that long, and INLET_TEST_SEEDS=100 gives each test
that many seeds. They print their counts with -s.
"""

import os
from contextlib import closing

import pytest

from support.chaos import Chaos, SmallDisk
from support.mishaps import Mishaps
from support.mysql import GTID_FLAGS
from support.pipeline import Pipeline
from support.seeds import seeds

FAULTS = int(os.environ.get("INLET_TEST_FAULTS", "16"))
EVENTS = 16


def endure(chaos):
    try:
        chaos.strike(FAULTS)
    finally:
        print(f"\n{chaos.counts.total()} faults: {dict(sorted(chaos.counts.items()))}")
    chaos.assert_lake_equals_source()


@pytest.mark.own_server
@pytest.mark.parametrize("seed", seeds(1))
def test_on_a_disk(db, oracles, tmp_path, seed):
    folder = tmp_path / "disk"
    folder.mkdir()
    with closing(SmallDisk(folder)) as disk, closing(Pipeline(folder, db, oracles)) as pipeline:
        endure(Chaos(pipeline, seed, None, disk if disk.is_there else None))
    if not disk.is_there:
        pytest.skip("all passed but the full disk, which only root can mount")


@pytest.mark.own_server(*GTID_FLAGS)
@pytest.mark.parametrize("seed", seeds(1))
def test_in_a_bucket(pipeline, bucket, proxy, seed):
    pipeline.use_bucket(bucket, through=proxy)
    endure(Chaos(pipeline, 1000 + seed, proxy, None))


@pytest.mark.parametrize("seed", seeds(2))
def test_with_no_option_set_each_table_is_equal_or_its_fix_makes_it_so(pipeline, seed):
    with closing(Mishaps(pipeline, seed)) as mishaps:
        try:
            mishaps.strike(EVENTS)
        except BaseException:
            print(*mishaps.history, sep="\n")
            raise
        print(f"\n{dict(sorted(mishaps.counts.items()))}")
