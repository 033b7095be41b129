"""The README's first command."""

import re
import shutil
import subprocess
from contextlib import closing

from support.database import Database
from support.inlet import BINARY, ENVIRONMENT
from support.lake import LakeTable
from support.tools import REPOSITORY
from support.values import assert_same_rows
from support.waiting import DEADLINE_SECONDS


def test_replay_shows_what_mysql_made_of_the_recorded_statements(server, oracles, tmp_path):
    # A copy, because the example writes beside itself.
    examples = shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    server.sql((examples / "binlog" / "changes.sql").read_text())
    with closing(Database(server, "shop")) as shop:
        orders = shop.rows("orders")

    for _ in range(2):
        finished = subprocess.run(
            [examples / "replay"],
            env={**ENVIRONMENT, "INLET_BIN": str(BINARY)},
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
        )
        assert finished.returncode == 0, finished.stderr
        assert re.search(r"Notebook.*-D", finished.stdout)
        assert all(order["product"] in finished.stdout for order in orders)

    rows = LakeTable(examples / "warehouse", "shop", "orders", oracles).rows()
    deleted = [row["id"] for row in rows if row.pop("op") == "-D"]
    assert sorted(deleted) == [2, 5]
    assert_same_rows([row for row in rows if row["id"] not in deleted], orders)
