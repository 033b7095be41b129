"""Every release's state, savepoint, table and components still work. Never record them again."""

import shutil
from contextlib import closing

import pytest
import yaml

from support.database import Database
from support.inlet import run_inlet
from support.lake import LakeTable
from support.mysql import GTID_FLAGS
from support.releases import FOLDER, SHARDS


@pytest.fixture(params=sorted(path.name for path in FOLDER.iterdir()))
def kept(request, tmp_path):
    return shutil.copytree(FOLDER / request.param, tmp_path / "kept")


@pytest.mark.parametrize("start", ["state", "savepoint"])
def test_a_run_finishes_the_commit_and_goes_on(kept, tmp_path, oracles, start):
    afresh = shutil.copytree(kept, tmp_path / "afresh", ignore=shutil.ignore_patterns("lake"))
    whole = run_inlet("run", afresh / "pipeline.yaml").succeeded()
    flags = ["--state", kept / "state"] if start == "state" else ["-s", kept / "savepoint"]
    rest = run_inlet("run", kept / "pipeline.yaml", *flags).succeeded()

    assert 0 < rest.applied < whole.applied
    old, new = (LakeTable(each / "lake", "shop", "orders", oracles) for each in (kept, afresh))
    assert "-D" in [row["op"] for row in new.rows()]
    old.assert_every_reader_sees(new.rows())


def test_its_components_still_run(kept, receiver):
    file = kept / "pipeline.yaml"
    document = yaml.safe_load(file.read_text())
    hosts = [receiver.address]
    document["plugins"] = [
        {"name": "old-converter", "path": "converter.wasm"},
        {"name": "old-sink", "path": "sink.wasm", "allow": {"hosts": hosts}},
    ]
    document["transform"][0]["converter-after-transform"] = "old-converter"
    document["sink"] = {"type": "old-sink", "url": receiver.url}
    file.write_text(yaml.safe_dump(document))
    run_inlet("run", file).succeeded()

    assert '"-D"' in "".join(request.body.decode() for request in receiver.requests)


@pytest.mark.own_server(*GTID_FLAGS)
@pytest.mark.only_on("8.0", "8.4", "9")
@pytest.mark.parametrize("start", ["state", "savepoint"])
def test_shards_finish_all_that_they_were_doing(kept, server, oracles, start):
    busy = kept / "busy"
    source, document = (
        yaml.safe_load((busy / name).read_text()) for name in ("source.yaml", "pipeline.yaml")
    )
    document["source"]["port"] = server.port
    del document["source"]["scan.snapshot.max-rows-per-second"]
    (busy / "pipeline.yaml").write_text(yaml.safe_dump(document))
    state = ("--state", busy / ("state" if start == "state" else "new"))
    flags = (*state, "--until-caught-up", *(("-s", busy / start) if start != "state" else ()))
    with closing(Database(server, "kept")) as db:
        with db.setting("sql_log_bin", 0):
            for name, table in source["tables"].items():
                db.execute(table["definition"])
                db.insert(name, table["rows"])
        db.query("SET GLOBAL gtid_purged = %s", f"+{source['gtids']}")
        db.execute("UPDATE plain SET name = 'since'")

        runs = [run_inlet("run", busy / "pipeline.yaml", *flags, *shard) for shard in SHARDS]
        assert "kept.paused is resumed" in "".join(run.succeeded().stderr for run in runs)
        for name in source["tables"]:
            LakeTable(busy / "lake", "kept", name, oracles).assert_holds(db.rows(name))
