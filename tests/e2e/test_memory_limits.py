"""Wide tables and extreme numbers in options, each under a cap on memory and time."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass

import pytest

from support.inlet import BINARY, ENVIRONMENT, Result
from support.plugins import PROBE, use_plugin
from support.values import assert_same_rows
from support.waiting import DEADLINE_SECONDS

MB = 1 << 20
BUDGET = 128 * MB
CAP = 3072 * MB

# A child's peak starts at its parent's size, so a small process stands between pytest and Inlet.
# The cap is on writable memory: Wasmtime reserves far more addresses than it uses.
LAUNCHER = """
import resource, subprocess, sys
cap, seconds, *command = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_DATA, (int(cap), int(cap)))
code = subprocess.call(command, timeout=float(seconds))
print(code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, file=sys.stderr)
"""


@dataclass
class Measured(Result):
    peak: int


def capped(*arguments):
    limits = [str(CAP), str(DEADLINE_SECONDS)]
    command = [sys.executable, "-S", "-c", LAUNCHER, *limits, BINARY, *arguments]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    log, _, figures = done.stderr.rstrip().rpartition("\n")
    code, peak = map(int, figures.split())
    return Measured(code, done.stdout, log, peak)


def catch_up(pipeline):
    return capped("run", pipeline.write(), "--until-caught-up")


def on_table(pipeline, verb, *flags):
    name = f"{pipeline.database.name}.items"
    return capped("table", verb, name, "--warehouse", pipeline.warehouse, *flags)


@pytest.fixture(params=["wide", "old"])
def shape(request):
    """The numbers of columns and of schema versions. Both at once take minutes."""
    if request.param == "wide":
        return 1000, 25
    return 1000 if request.config.getoption("matrix") else 100, 250


@pytest.fixture
def assert_fits(db, pipeline):
    """A debug build's own size, which shows on a small table, isn't charged to the budget."""
    pipeline.settings["memory.budget"] = f"{BUDGET // MB}mb"
    db.create_items("small")
    idle = catch_up(pipeline).succeeded().peak

    def check(result):
        assert (result.succeeded().peak - idle) // MB < BUDGET // MB
        return result

    return check


def copy_and_alter(db, pipeline, columns, versions):
    """Copies a table of one row, and leaves an update after each schema change to be applied."""
    pipeline.settings["schema.change.behavior"] = "evolve"
    others = ", ".join(f"c{number} INT DEFAULT {number}" for number in range(2, columns))
    db.execute(f"CREATE TABLE items (id INT PRIMARY KEY, v0 INT, {others})")
    db.execute("INSERT INTO items (id) VALUES (1)")
    catch_up(pipeline).succeeded()
    for number in range(1, versions + 1):
        db.execute(
            f"ALTER TABLE items RENAME COLUMN v{number - 1} TO v{number}",
            f"UPDATE items SET v{number} = {number}",
        )


def test_a_run_through_many_schemas_keeps_to_the_budget(db, pipeline, assert_fits, shape):
    copy_and_alter(db, pipeline, *shape)
    assert_fits(catch_up(pipeline))
    pipeline.assert_in_sync()


def test_a_scan_and_a_compaction_keep_to_the_budget(db, pipeline, assert_fits, shape):
    pipeline.set_table_options({"write-only": True})
    copy_and_alter(db, pipeline, *shape)
    assert_fits(catch_up(pipeline))
    assert len(pipeline.table().live_files()) > shape[1]

    scanned = assert_fits(on_table(pipeline, "scan", "--format", "json"))
    assert_same_rows([json.loads(scanned.stdout)], db.rows("items"))
    assert_fits(on_table(pipeline, "compact", "--memory", f"{BUDGET // MB}mb"))
    assert len(pipeline.table().live_files()) == 1
    pipeline.assert_in_sync()


NUMBERS = ("-3", str(2**64))
DURATIONS = ("-1s", f"{2**64 - 1}ms")
SIZES = ("-1mb", f"{2**64 - 1}b")

POSTPONED = {"bucket": -2}
LOOKUPS = {"changelog-producer": "lookup"}
EAGER = {"num-sorted-run.compaction-trigger": 2}
EXPIRING = {"snapshot.num-retained.min": 1}
TAGGED = {"tag.automatic-creation": "process-time"}
AGEING = {"partition.expiration-time": "1d", "partition.expiration-strategy": "update-time"}
INDEXED = {"file-index.bloom-filter.columns": "stock"}

# Each has values beyond its bounds, and the options that put it to use.
TABLE_OPTIONS = {
    "bucket": ((*NUMBERS, "2000000000"), {}),
    "postpone.default-bucket-num": ((*NUMBERS, "0", "2000000000"), POSTPONED),
    "postpone.target-row-num-per-bucket": ((*NUMBERS, "0"), POSTPONED),
    "postpone.target-size-per-bucket": (SIZES, POSTPONED),
    "dynamic-bucket.target-row-num": ((*NUMBERS, "0"), {}),
    "dynamic-bucket.max-buckets": ((*NUMBERS, "32769"), {}),
    "target-file-size": (SIZES, {}),
    "file.compression.zstd-level": ((*NUMBERS, "23"), {}),
    "file-index.bloom-filter.stock.items": ((*NUMBERS, "0"), INDEXED),
    "file-index.in-manifest-threshold": (SIZES, INDEXED),
    "manifest.merge-min-count": ((*NUMBERS, "0"), {}),
    "num-levels": ((*NUMBERS, "1", "2000000000"), LOOKUPS),
    "num-sorted-run.compaction-trigger": ((*NUMBERS, "0"), LOOKUPS),
    "num-sorted-run.stop-trigger": ((*NUMBERS, "0"), {}),
    "compaction.max-size-amplification-percent": (NUMBERS, EAGER),
    "compaction.size-ratio": (NUMBERS, EAGER),
    "compaction.min.file-num": ((*NUMBERS, "0"), {}),
    "full-compaction.delta-commits": ((*NUMBERS, "0"), {}),
    "lookup.cache-max-memory-size": (SIZES, LOOKUPS),
    "lookup.cache-file-retention": (DURATIONS, LOOKUPS),
    "snapshot.num-retained.min": ((*NUMBERS, "0"), {}),
    "snapshot.num-retained.max": ((*NUMBERS, "0"), EXPIRING),
    "snapshot.time-retained": (DURATIONS, EXPIRING),
    "snapshot.expire.limit": ((*NUMBERS, "0"), EXPIRING),
    "consumer.expiration-time": (DURATIONS, EXPIRING),
    "tag.creation-period-duration": ((*DURATIONS, "100000000d"), TAGGED),
    "tag.num-retained-max": ((*NUMBERS, "0"), TAGGED),
    "tag.default-time-retained": (DURATIONS, TAGGED),
    "partition.expiration-time": (DURATIONS, AGEING),
    "partition.expiration-check-interval": (DURATIONS, AGEING),
    "partition.expiration-max-num": ((*NUMBERS, "0"), AGEING),
}

OTHER_OPTIONS = {
    ("source", "server-id"): (NUMBERS[1], "0"),
    ("source", "scan.snapshot.max-rows-per-second"): (*NUMBERS, "0"),
    ("source", "scan.incremental.snapshot.chunk.size"): (*NUMBERS, "0"),
    ("source", "connect.timeout"): DURATIONS,
    ("source", "connect.max-retries"): NUMBERS,
    ("pipeline", "parallelism"): (*NUMBERS, "0"),
    ("pipeline", "schema.change.backfill.delay"): DURATIONS,
    ("pipeline", "execution.checkpointing.interval"): (*DURATIONS, "0s"),
    ("pipeline", "memory.budget"): (*SIZES, "0b"),
}

PLUGIN_LIMITS = {"memory": SIZES, "state": SIZES, "timeout": DURATIONS, "log-lines": NUMBERS}


def set_to_its_most(pipeline, section, key, wrong_values):
    """Each wrong value must be refused with the bounds."""
    stated = []
    for value in wrong_values:
        section[key] = value
        refusal = catch_up(pipeline).failed(2, key)
        bounds = re.search(r"fix: .*from -?\d\w* to (\d\w*)", refusal.stderr)
        assert bounds, refusal.stderr
        stated.append(bounds[1])
    section[key] = stated[-1]


def assert_works(db, pipeline):
    db.execute("CREATE TABLE items (id INT, part INT, stock INT, PRIMARY KEY (id, part))")
    db.insert("items", [(number, number % 2, 0) for number in range(6)])
    catch_up(pipeline).succeeded()
    db.execute("UPDATE items SET stock = id")
    catch_up(pipeline).succeeded()
    pipeline.assert_in_sync()


@pytest.mark.parametrize("key", TABLE_OPTIONS)
def test_a_table_option_states_its_bounds_and_works_at_the_top(db, pipeline, key):
    wrong_values, others = TABLE_OPTIONS[key]
    pipeline.set_table_options(others)
    pipeline.add_transform("items", {"partition-keys": "part"})
    set_to_its_most(pipeline, pipeline.sink, f"table.properties.{key}", wrong_values)
    assert_works(db, pipeline)


@pytest.mark.parametrize(("section", "key"), OTHER_OPTIONS)
def test_an_option_states_its_bounds_and_works_at_the_top(db, pipeline, section, key):
    set_to_its_most(pipeline, pipeline.document[section], key, OTHER_OPTIONS[section, key])
    assert_works(db, pipeline)


def test_a_plugins_limits_state_their_bounds_and_work_at_the_top(db, pipeline):
    use_plugin(pipeline, PROBE, {"mode": "drop-deletes"}, limits={})
    for key, wrong_values in PLUGIN_LIMITS.items():
        set_to_its_most(pipeline, pipeline.document["plugins"][0]["limits"], key, wrong_values)
    assert_works(db, pipeline)


def test_a_buckets_timeout_states_its_bounds_and_works_at_the_top(db, pipeline, bucket):
    pipeline.use_bucket(bucket, state=False)
    key = "catalog.properties.s3.connection.timeout"
    set_to_its_most(pipeline, pipeline.sink, key, (*DURATIONS, "2d"))
    assert_works(db, pipeline)


@pytest.mark.parametrize("rate", ["0", "1", "-0.1", "NaN", "1e-300"])
def test_a_bloom_filters_rate_has_bounds(pipeline, rate):
    key = "file-index.bloom-filter.stock.fpp"
    pipeline.set_table_options({**INDEXED, key: rate})
    catch_up(pipeline).failed(2, key)


def test_a_table_that_java_made_with_too_many_buckets_is_refused(db, pipeline):
    db.create_items()
    types = {"id": "INT NOT NULL", "name": "VARCHAR(200)", "stock": "INT"}
    pipeline.table().create_in_java(types, ["id"], {"bucket": 2_000_000_000})
    result = catch_up(pipeline)
    assert result.code in (1, 2), result.stderr
    assert "`bucket`" in result.stderr
