"""Pipeline files from production. They aren't in the repository: the tests skip without them."""

import json
from contextlib import closing

import jsonschema
import pytest
import yaml

from support.database import Database
from support.findings import Findings
from support.inlet import run_inlet
from support.lake import LakeTable
from support.production import FOLDER, SHARDED_ORDERS, create_order_shards

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason=f"there are no files in {FOLDER}")


@pytest.mark.parametrize("name", ["daily-tags", "many-tables", "sharded-orders"])
def test_each_passes_the_check(name):
    file = FOLDER / f"{name}.yaml"
    assert Findings(file, "--offline").errors == []
    jsonschema.validate(yaml.safe_load(file.read_text()), json.loads(run_inlet("schema").stdout))


def test_the_mistakes_of_sharded_orders_are_seen_offline():
    findings = Findings(FOLDER / "sharded-orders.yaml", "--offline")
    findings.one("warning", "route[0]", "orders_10")
    findings.one("warning", "route[1]", "matches no captured table")
    findings.one("warning", "overwrite each other")


@pytest.mark.own_server
def test_sharded_orders_while_rows_and_schemas_change(server, pipeline, oracles):
    document = yaml.safe_load(SHARDED_ORDERS.read_text())
    document["source"].update(port=server.port, password=pipeline.source["password"])
    options = {key: value for key, value in document["sink"].items() if key.startswith("table.")}
    document["sink"] = pipeline.sink | options
    document["pipeline"]["execution.checkpointing.interval"] = "200ms"
    pipeline.document = document
    with closing(Database(server, "order_db_0")) as db:
        shards = create_order_shards(db)
        run = pipeline.follow()
        for n, shard in enumerate(shards):
            db.execute(
                f"ALTER TABLE {shard} ADD coupon VARCHAR(9) AFTER id, MODIFY amount BIGINT",
                f"UPDATE {shard} SET create_at = '2024-02-01', coupon = 'c' WHERE id = {n}",
                f"UPDATE {shard} SET status = IF(id < 20, 'BACK', 'DELETED') WHERE id >= 10",
                f"UPDATE {shards[-1]} SET amount = amount + 1",
            )
            if n == 1:
                run.kill()
                run = pipeline.follow()
        run.stop()
        pipeline.catch_up()
        columns = "id, status, amount, CAST(create_at AS CHAR), DATE_FORMAT(create_at, '%Y%m%d')"
        selects = (f"SELECT {columns}, coupon FROM {s} WHERE status <> 'DELETED'" for s in shards)
        rows = db.query(" UNION ALL ".join(selects))

    names = ["id", "status", "amount", "create_at", "pt", "coupon"]
    table = LakeTable(pipeline.warehouse, "datalake", "ods_orders", oracles)
    assert len(rows) == 8
    table.assert_every_reader_sees([dict(zip(names, row, strict=True)) for row in rows])
