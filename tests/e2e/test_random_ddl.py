"""After seeded random DDL, the tables that the state tracks are those of information_schema."""

from contextlib import closing

import pytest

from support.random_ddl import RandomDdl
from support.row_metadata import LEVELS, row_metadata
from support.seeds import seeds
from support.tracked_schema import assert_tracked

ROUNDS = 5
STATEMENTS = 25


@pytest.mark.all_servers
@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.full_matrix
@pytest.mark.short_form
def test_random_ddl_is_tracked(db, pipeline, tmp_path, seed):
    pipeline.document["sink"] = {"type": "values"}
    pipeline.source["debezium.skipped.operations"] = "u,d"
    pipeline.source["treat-tinyint1-as-boolean.enabled"] = False
    # No sink could follow all these keys and types, and it's the source that's on trial.
    rule = {"source-table": r"\.*.\.*", "projection": "1 AS one", "primary-keys": "one"}
    pipeline.document["transform"] = [rule]
    state = tmp_path / "state"
    level = "default" if db.server.version == "5.7" else LEVELS[seed % 2]

    with (
        row_metadata(db, level),
        closing(RandomDdl(db, seed)) as ddl,
    ):
        pipeline.source["tables"] = ", ".join(rf"{name}.\.*" for name in ddl.captured)
        for _ in range(ROUNDS + 1):
            ddl.run(STATEMENTS)
            print(*(f"{statement!r}" for statement in ddl.history), "(a run)", sep="\n")
            ddl.history.clear()
            pipeline.catch_up("--state", state)
            assert_tracked(db, state, ddl.captured)
