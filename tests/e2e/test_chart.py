"""The Helm chart in a real control plane, whose pods run as local processes."""

import base64
import itertools
import json
import re
from contextlib import closing
from functools import partial

import pytest
import yaml

from support.cluster import CHART, Cluster, Namespace
from support.mysql import PASSWORD
from support.node import Node
from support.status import status_command
from support.tools import REPOSITORY
from support.values import assert_same_rows
from support.workload import Workload

TOKEN, READ_TOKEN = "steers-the-shards", "reads-the-status"
TABLES = [f"t{number}" for number in range(4)]
LEAST = {
    "image": {"repository": "registry.example/inlet"},
    "pipeline": "source:\n  type: mysql\n",
    "state": "s3://lake/state",
    "secret": "shop",
}

namespace_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as made:
        yield made


@pytest.fixture
def namespace(cluster):
    return Namespace(cluster, f"test{next(namespace_numbers)}")


@pytest.fixture
def node(namespace, tmp_path):
    with closing(Node(namespace, tmp_path / "pods")) as made:
        yield made


@pytest.fixture
def values(namespace, pipeline, bucket):
    """As the manual has it: every credential is in the Secret, and none in the file."""
    pipeline.use_bucket(bucket)
    for key in bucket.properties():
        del pipeline.sink[f"catalog.properties.{key}"]
    pipeline.source |= {"password": "${MYSQL_PASSWORD}", "server-id": "7200-7202"}
    env = bucket.environment()
    secret = {name: env.pop(name) for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    secret |= {"MYSQL_PASSWORD": PASSWORD, "INLET_TOKEN": TOKEN, "INLET_READ_TOKEN": READ_TOKEN}
    namespace.create("secrets", "shop", stringData=secret)
    return {**LEAST, "state": pipeline.state_url, "env": env}


def set_file(pipeline):
    return f"--set-file=pipeline={pipeline.write()}"


def wait_in_sync(node, pipeline, *tables):
    def is_in_sync(table):
        try:
            assert_same_rows(pipeline.table(table).rows(), pipeline.database.rows(table), table)
        except AssertionError:
            return False
        return True

    node.wait_until(lambda: set(tables) <= pipeline.lake_tables(), "the lake's tables")
    for table in tables:
        node.wait_until(partial(is_in_sync, table), f"the rows of {table}")


def test_shards_run_are_replaced_and_change_their_count(
    db, pipeline, bucket, namespace, node, values
):
    pipeline.keep_changelog()
    workloads = [Workload.on_new_table(db, name, 30, seed) for seed, name in enumerate(TABLES)]
    namespace.install("shop", {**values, "shards": 2}, set_file(pipeline)).succeeded()
    first, second = node.wait_for_shards(2)

    assert (first.name, second.name) == ("shop-1", "shop-2")
    assert first.passes("livenessProbe")
    assert (first.get("/metrics"), first.get("/metrics", READ_TOKEN)) == (401, 200)
    status = status_command("--addr", first.address, "--addr", second.address, env=first.env)
    assert sum(shard["status"]["sink_tables"] for shard in status["shards"]) == len(TABLES)

    def write():
        for workload in workloads:
            workload.write(5)

    write()
    namespace.cluster.call("DELETE", namespace.path("pods/shop-2"))
    node.wait_for_shards(2, other_than=(second,))
    write()
    wait_in_sync(node, pipeline, *TABLES)
    assert "can't change while they run" in namespace.upgrade("shop", "--set=shards=3").stderr

    saved = bucket.url("savepoints/two")
    namespace.upgrade("shop", "--set=stopped=true").succeeded()
    write()
    node.wait_for_shards(0)
    write()
    namespace.upgrade("shop", f"--set=savepoint.take={saved}").succeeded()
    node.wait_until(lambda: namespace.get("jobs")["items"][0]["status"].get("succeeded"), "the Job")
    changes = f"--set=stopped=false,savepoint.take=,savepoint.restore={saved},shards=3"
    namespace.upgrade("shop", changes).succeeded()
    third = node.wait_for_shards(3)[2]

    namespace.cluster.call("DELETE", namespace.path("pods/shop-3"))
    shards = node.wait_for_shards(3, other_than=(third,))
    write()
    wait_in_sync(node, pipeline, *TABLES)

    assert "goes on from its own last checkpoint" in shards[2].process.log
    for pod in (*shards, third):
        assert pod.process.stop().copied == 0
        assert all(json.loads(line)["level"] != "error" for line in pod.process.log.splitlines())
    for workload in workloads:
        workload.assert_delivered(pipeline.table(workload.table).changelog())


def test_compaction_has_its_own_pod_and_an_edit_restarts_both(
    db, pipeline, namespace, node, values
):
    db.create_items()
    # No reader sees such a table's changes until they're compacted.
    pipeline.set_table_options({"write-only": True, "deletion-vectors.enabled": True})
    component = (REPOSITORY / "plugins" / "dist" / "ignore-delete.wasm").read_bytes()
    namespace.create(
        "configmaps", "plugins", binaryData={"keep.wasm": base64.b64encode(component).decode()}
    )
    values["plugins"] = {"configMap": {"name": "plugins"}}
    values["compaction"] = {"enabled": True, "tables": rf"{db.name}.\.*", "interval": "200ms"}
    namespace.install("shop", values, set_file(pipeline)).succeeded()
    [shard] = node.wait_for_shards(1)
    wait_in_sync(node, pipeline, "items")
    [compaction] = node.ready("compaction")

    selector = namespace.get("services/shop")["spec"]["selector"].items()
    assert selector <= shard.labels.items()
    assert not selector <= compaction.labels.items()

    pipeline.document["plugins"] = [{"name": "keep", "path": "plugins/keep.wasm"}]
    pipeline.add_transform("items", {"converter-after-transform": "keep"})
    namespace.upgrade("shop", set_file(pipeline)).succeeded()
    node.wait_for_shards(1, other_than=(shard,))
    node.wait_until(lambda: compaction in node.ended, "the compaction's restart")
    kept = db.rows("items")
    db.execute("DELETE FROM items")
    db.add_items([4])
    node.wait_until(lambda: 4 in {row["id"] for row in pipeline.table().rows()}, "the new row")
    pipeline.table().assert_holds(kept + db.rows("items"))


def test_every_value_reaches_pods_that_the_cluster_admits(namespace):
    text = "source:\r\n  password: ${A} $(B) {{ .C }} \\.* <é>\n\n"
    placement = {
        "nodeSelector": {"pool": "lake"},
        "tolerations": [{"key": "lake", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
    }
    values = {
        **LEAST,
        **placement,
        "image": {"repository": "registry.example:5000/inlet", "tag": "1", "pullSecrets": ["pull"]},
        "pipeline": text,
        "files": {"catalogs.yaml": " a: 1"},
        "env": {"TMPDIR": "/spill", "PRICE": "$(B)"},
        "args": ["-D", "name=$$"],
        "listen": {"host": "[::]", "port": 9000},
        "scratch": {"emptyDir": {"sizeLimit": "5Gi"}},
        "volumes": [{"name": "spill", "persistentVolumeClaim": {"claimName": "spill"}}],
        "volumeMounts": [{"name": "spill", "mountPath": "/spill"}],
        "serviceAccount": {"name": "lake", "annotations": {"role": "writer"}},
        "podLabels": {"team": "data"},
        "podAnnotations": {"note": "true"},
        "compaction": {"enabled": True, "tables": "shop.orders"},
        "stopped": True,
        "savepoint": {"take": "oss://lake/new", "restore": "oss://lake/old"},
    }
    name = "n" * 44
    assert namespace.install(name, values).succeeded().stderr == ""

    assert namespace.get(f"configmaps/{name}-files")["data"] == {
        "pipeline.yaml": text,
        "catalogs.yaml": " a: 1",
    }
    assert namespace.get("serviceaccounts/lake")["metadata"]["annotations"]["role"] == "writer"
    for kind in ("jobs", "deployments", "statefulsets"):
        [pod] = [item["spec"]["template"] for item in namespace.get(kind)["items"]]
        namespace.create("pods", kind, spec=pod["spec"])
        [container] = pod["spec"]["containers"]
        env = {variable["name"]: variable.get("value") for variable in container["env"]}
        assert (env["TMPDIR"], env["PRICE"]) == ("/spill", "$$(B)")
        assert container["image"] == "registry.example:5000/inlet:1"
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert placement.items() <= pod["spec"].items()
        assert pod["metadata"]["labels"]["team"] == "data"
    assert "--listen=[::]:9000" in container["args"]
    assert container["args"][-3:] == ["--from-savepoint=oss://lake/old", "-D", "name=$$$$"]


@pytest.mark.parametrize(
    ("mistake", "mention"),
    [
        ({"image": {}}, "/image/repository"),
        ({"image": {"repository": "registry.example/inlet:1"}}, "/image/repository"),
        ({"pipeline": "pipeline.yaml"}, "/pipeline"),
        ({"state": "/var/lib/inlet"}, "/state"),
        ({"secret": ""}, "/secret"),
        ({"shards": 0}, "/shards"),
        ({"replicas": 2}, "replicas"),
        ({"savepoint": {"restore": "backups/monday"}}, "/savepoint/restore"),
        ({"savepoint": {"take": "s3://lake/new"}}, "needs stopped=true"),
        ({"compaction": {"enabled": True}}, "/compaction/tables"),
        ({"compaction": {"memory": "1Gi"}}, "/compaction/memory"),
        ({"serviceAccount": {"create": False}}, "/serviceAccount/name"),
        ({"files": {"pipeline.yaml": ""}}, "pipeline.yaml"),
        ({"args": ["--until-caught-up"]}, "--until-caught-up"),
        ({"env": {"INLET_TOKEN": "text"}}, "belong in the Secret"),
    ],
)
def test_a_mistake_in_the_values_is_refused(namespace, mistake, mention):
    result = namespace.install("shop", {**LEAST, **mistake})
    assert result.code == 1
    assert mention in result.stderr
    assert not namespace.get("configmaps")["items"]


def test_the_image_and_the_chart_follow_the_crate():
    crate = dict(re.findall(r'^(\S+) = "(.*)"$', (REPOSITORY / "Cargo.toml").read_text(), re.M))
    dockerfile = (CHART.parent / "Dockerfile").read_text()
    user = yaml.safe_load((CHART / "values.yaml").read_text())["podSecurityContext"]

    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == crate["version"]
    assert f"FROM rust:{crate['rust-version']}-" in dockerfile
    assert f"USER {user['runAsUser']}:{user['runAsGroup']}" in dockerfile
