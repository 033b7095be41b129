"""The sink templates and SDKs, from `inlet plugin new` on, against the real host."""

import json
from contextlib import closing

import pytest

from support.plugins import plugin_command
from support.receiver import Answer, Receiver, self_signed
from support.workload import Workload, writing

each_language = pytest.mark.parametrize("language", ["rust", "python"])


def use_sink(pipeline, component, **options):
    """Gives the sink's section. It may write in `out`."""
    pipeline.file.with_name("out").mkdir()
    section = {"type": "mine", "allow.write": ["out"], **options}
    pipeline.document.update(sink=section, plugins=[{"name": "mine", "path": str(component)}])
    return section


@pytest.fixture
def poster(db, pipeline, projects, receiver):
    """The section of the Python guest, which posts its batches."""
    db.create_items(rows=1)
    component = projects.built("python", "sink", "tests/guests/python-sink")
    options = {"url": f"{receiver.url}/in?key=sesame", "allow.hosts": [receiver.address]}
    return use_sink(pipeline, component, **options)


FIRST = ["+I", {"id": 1, "name": "item 1", "stock": 10}]


@each_language
def test_a_new_sink_passes_the_conformance_run(projects, language):
    project = projects.built(language, "sink").parents[1]
    assert "arrived exactly once" in plugin_command("test", project).succeeded().stdout


@each_language
def test_a_new_sink_is_exactly_once_through_crashes(db, pipeline, projects, language):
    workload = Workload.on_new_table(db, "items", keys=100)
    use_sink(pipeline, projects.built(language, "sink"), folder="out")
    pipeline.catch_up()
    with writing(workload):
        for point in ("after-flush:2", "after-checkpoint-stored:2"):
            assert pipeline.start(env={"INLET_CRASH_AT": point}).wait().code < 0
        process = pipeline.start()
        process.wait_for_checkpoints(2)
        process.kill()
    pipeline.catch_up()

    files = sorted(pipeline.file.with_name("out").iterdir())
    assert not [file for file in files if file.name.startswith(".")]
    lines = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    assert {line["table"] for line in lines} == {f"{db.name}.items"}
    workload.assert_delivered([(line["kind"], line["row"]) for line in lines])


@each_language
def test_a_new_sink_names_a_missing_option_or_folder(db, pipeline, projects, language):
    db.create_items()
    section = use_sink(pipeline, projects.built(language, "sink"))
    pipeline.check("--offline").one("error", "`folder`")
    section["folder"] = "elsewhere"
    pipeline.attempt().failed(1, "elsewhere")


def test_python_retries_what_may_pass_and_stops_with_its_fix(pipeline, receiver, poster):
    poster["limits.timeout"] = "4s"
    faults = [Answer(fault="hang-up"), Answer(fault="silence")]
    receiver.script.extend([Answer(503), *faults, Answer(400, "no thanks")])
    result = pipeline.attempt().failed(1, "the receiver said no thanks", "ask nicely")
    assert "the receiver is busy" in result.stderr
    assert "sesame" not in result.stderr
    pipeline.catch_up()
    assert [request.path for request in receiver.requests] == ["/in?key=sesame"] * 5
    assert receiver.items() == [FIRST]


def test_python_reaches_only_allowed_and_trusted_hosts(pipeline, poster, tmp_path):
    certificate = self_signed(tmp_path / "receiver.pem")
    with closing(Receiver(certificate)) as secure:
        poster["url"] = secure.url
        pipeline.attempt().failed(1, f'hosts: ["{secure.address}"]')
        poster["allow.hosts"] = [secure.address]
        pipeline.attempt().failed(1, "isn't trusted", "SSL_CERT_FILE")
        assert not secure.requests
        pipeline.catch_up(env={"SSL_CERT_FILE": str(certificate)})
    assert secure.items() == [FIRST]


def test_python_keeps_a_catalog_and_has_its_say_on_changes(db, pipeline, receiver, poster):
    catalog = pipeline.file.with_name("out") / f"{db.name}.items"
    columns = [["stock", "INT", True], ["id", "INT", False], ["name", "STRING", True]]
    catalog.write_text(json.dumps(columns))
    pipeline.settings["schema.change.behavior"] = "EVOLVE"
    pipeline.catch_up()
    db.execute("ALTER TABLE items ADD note TEXT FIRST", "INSERT INTO items VALUES ('n', 2, 'b', 5)")
    db.execute(
        "CREATE TABLE more (id BIGINT PRIMARY KEY)", "ALTER TABLE items RENAME COLUMN name TO title"
    )
    pipeline.attempt().failed(1, "name must keep its name")

    assert json.loads(catalog.read_text()) == [*columns, ["note", "STRING", True]]
    assert json.loads(catalog.with_suffix(".more").read_text()) == [["id", "BIGINT", False]]
    assert [list(row.items()) for _, row in receiver.items()] == [
        [("stock", 10), ("id", 1), ("name", "item 1")],
        [("stock", 5), ("id", 2), ("name", "b"), ("note", "n")],
    ]


@pytest.mark.parametrize("delivery", ["AT_LEAST_ONCE", "WRITTEN_AHEAD", "TWO_PHASE"])
def test_python_posts_more_than_its_memory_without_a_rewind(
    db, pipeline, receiver, poster, delivery
):
    # componentize-py never frees the bytes that it sends, so the host has to step in.
    db.execute("ALTER TABLE items MODIFY name MEDIUMTEXT")
    poster.update({"limits.memory": "64mb", "delivery": delivery})
    pipeline.catch_up()
    for number in range(2, 62):
        db.query("INSERT INTO items VALUES (%s, REPEAT('x', 1100000), 0)", number)
    pipeline.settings.update({"execution.checkpointing.interval": "1h", "memory.budget": "128mb"})
    assert "Going back" not in pipeline.catch_up().stderr
    assert [row["id"] for _, row in receiver.items()] == list(range(1, 62))
    assert len(receiver.requests) == 61
    assert 2 < len((pipeline.file.with_name("out") / "instances").read_text()) < 20
