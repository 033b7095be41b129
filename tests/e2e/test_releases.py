"""Every release's state, savepoint, table and components still work. Never record them again."""

import shutil

import pytest
import yaml

from support.inlet import run_inlet
from support.lake import LakeTable
from support.releases import FOLDER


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
