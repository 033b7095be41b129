"""A user's own converter, as a real component under its limits."""

import hashlib
import socket

import pytest

from support import type_samples
from support.inlet import guest, run_inlet
from support.plugins import use_plugin
from support.values import assert_same_rows, replay


def test_a_plugin_rewrites_the_columns_of_its_table(db, pipeline):
    db.execute("CREATE TABLE items (id INT PRIMARY KEY, email TEXT, phone VARCHAR(20), city TEXT)")
    db.insert("items", [(1, "a@example.com", None, "Oslo")])
    db.create_items("parts")
    digest = hashlib.sha256(guest("redact").read_bytes()).hexdigest()
    use_plugin(pipeline, "redact", {"columns": "email,phone"}, sha256=digest)
    pipeline.catch_up()
    db.insert("items", [(2, None, "555", "Lima"), (3, "", "556", None)])
    pipeline.catch_up()

    pipeline.table().assert_every_reader_sees(
        [
            {"id": 1, "email": "***", "phone": None, "city": "Oslo"},
            {"id": 2, "email": None, "phone": "***", "city": "Lima"},
            {"id": 3, "email": "***", "phone": "***", "city": None},
        ]
    )
    pipeline.assert_in_sync("parts")


def test_a_plugin_drops_rows(db, pipeline):
    db.create_items()
    use_plugin(pipeline, "probe_guest", {"mode": "drop-deletes"})
    pipeline.catch_up()
    db.execute("UPDATE items SET stock = 0 WHERE id = 1")
    expected = db.rows("items")
    db.execute("DELETE FROM items")
    pipeline.catch_up()
    pipeline.table().assert_holds(expected)


@pytest.mark.parametrize(
    ("options", "limits"),
    [
        ({"mode": "allocate", "mb": 32}, {"memory": "128mb"}),
        ({"mode": "sleep", "millis": 600}, {"timeout": "30s"}),
        ({"mode": "fill-state", "kb": 63}, {"state": "64kb"}),
        ({"mode": "log", "lines": 200}, {"log-lines": 200}),
    ],
    ids=["memory", "time", "state", "log"],
)
def test_a_plugin_within_its_limits_runs(db, pipeline, options, limits):
    db.create_items()
    use_plugin(pipeline, "probe_guest", options, limits=limits)
    pipeline.catch_up()
    pipeline.assert_in_sync()


FAULTS = [
    ({"mode": "allocate", "mb": 32}, {"memory": "16mb"}, ["limits.memory"]),
    ({"mode": "sleep", "millis": 600_000}, {"timeout": "300ms"}, ["limits.timeout"]),
    ({"mode": "loop"}, {"timeout": "300ms"}, ["limits.timeout"]),
    ({"mode": "fill-state", "kb": 65}, {"state": "64kb"}, ["limits.state"]),
    ({"mode": "log", "lines": 201}, {"log-lines": 200}, ["limits.log-lines"]),
    ({"mode": "trap"}, {}, ["probe trap"]),
    ({"mode": "error"}, {}, ["probe error"]),
    ({"mode": "bad-row"}, {}, []),
    ({"mode": "bad-utf8"}, {}, []),
    ({"mode": "bad-offsets"}, {}, ["invalid"]),
    ({"mode": "bad-length"}, {}, ["invalid"]),
    ({"mode": "repeat"}, {}, ["invalid"]),
    ({"mode": "null-key"}, {}, ["NULL"]),
]


@pytest.mark.parametrize(
    ("options", "limits", "mentions"), FAULTS, ids=[options["mode"] for options, _, _ in FAULTS]
)
def test_a_faulty_plugin_stops_the_run_and_loses_nothing(db, pipeline, options, limits, mentions):
    db.create_items()
    pipeline.keep_changelog()
    pipeline.catch_up()
    before = db.rows("items")
    db.add_items([4, 5])
    db.execute("DELETE FROM items WHERE id = 1")

    use_plugin(pipeline, "probe_guest", options, limits=limits)
    pipeline.attempt().failed(1, "custom", "items", "binlog", *mentions)
    pipeline.table().assert_holds(before)

    use_plugin(pipeline, "probe_guest", {"mode": "pass"})
    assert pipeline.catch_up().applied == 3
    assert_same_rows(replay(pipeline.table().changelog(), ["id"]), db.rows("items"))


def test_a_plugin_that_differs_from_its_pin_is_refused(db, pipeline):
    db.create_items()
    use_plugin(pipeline, "probe_guest", {"mode": "pass"}, sha256="ab" * 32)
    pipeline.attempt().failed(2, "custom", "sha256")
    assert pipeline.lake_tables() == set()


@pytest.mark.parametrize(
    "content", [None, b"text", b"\0asm\x01\0\0\0"], ids=["missing", "text", "core module"]
)
def test_a_file_that_is_no_component_is_refused(db, pipeline, content):
    db.create_items()
    use_plugin(pipeline, "probe_guest", {"mode": "pass"}, path="other.wasm")
    if content is not None:
        pipeline.file.with_name("other.wasm").write_bytes(content)
    pipeline.attempt().failed(2, "other.wasm")
    assert pipeline.lake_tables() == set()


def test_every_type_crosses_into_a_guest_and_back(db, pipeline):
    type_samples.create(db)
    type_samples.insert(db)
    use_plugin(pipeline, "probe_guest", {"mode": "rebuild"})
    pipeline.document["transform"][0]["source-table"] = f"{db.name}.samples"
    pipeline.catch_up()
    pipeline.assert_in_sync("samples")


def test_a_value_longer_than_its_column_is_refused(db, pipeline):
    db.create_items()
    use_plugin(pipeline, "probe_guest", {"mode": "too-long"})
    pipeline.attempt().failed(1, "custom", "`name`", "VARCHAR(200)", "id=1")


def test_starting_has_a_time_limit(db, pipeline):
    use_plugin(pipeline, "probe_guest", {"mode": "loop-at-start"}, limits={"timeout": "300ms"})
    pipeline.attempt().failed(1, "custom", "while starting", "limits.timeout")


@pytest.mark.parametrize(
    ("old", "new", "mention"),
    [
        (b"inlet:plugin/process@1.1.0", b"inlet:plugin/process@1.9.0", "newer interface"),
        (b"inlet:plugin/process", b"other:plugin/process", "another world"),
    ],
)
def test_a_component_for_another_interface_is_refused(db, pipeline, old, new, mention):
    db.create_items()
    use_plugin(pipeline, "probe_guest", {"mode": "pass"})
    file = pipeline.file.with_name("plugin.wasm")
    file.write_bytes(file.read_bytes().replace(old, new))
    pipeline.check().one("error", "custom", mention)
    pipeline.attempt().failed(2, "custom", mention)


def test_a_guest_has_only_the_folders_that_it_is_allowed(db, pipeline, tmp_path):
    db.create_items()
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "in").write_text("text")
    read = {"mode": "read-file", "path": "data/in"}
    write = {"mode": "write-file", "path": "data/out"}
    outside = {"mode": "read-file", "path": "data/../pipeline.yaml"}
    readable = {"files": ["data"]}
    for options, allow in [(read, {}), (write, readable), (outside, readable)]:
        use_plugin(pipeline, "probe_guest", options, allow=allow)
        pipeline.attempt().failed(1, "custom", "allow: {files:")
    assert not (tmp_path / "data" / "out").exists()

    for key, (options, allow) in enumerate([(read, readable), (write, {"write": ["data"]})], 4):
        db.add_items([key])
        use_plugin(pipeline, "probe_guest", options, allow=allow)
        pipeline.catch_up()
    assert (tmp_path / "data" / "out").read_text() == "probe"


def test_a_guest_has_only_the_variables_that_it_is_allowed(db, pipeline):
    db.create_items()
    options, env = {"mode": "env", "name": "COLOUR"}, {"COLOUR": "red", "SIZE": "large"}
    use_plugin(pipeline, "probe_guest", options, allow={"env": ["SIZE"]})
    pipeline.attempt(env=env).failed(1, "custom", "allow: {env:")
    use_plugin(pipeline, "probe_guest", options, allow={"env": ["COLOUR"]})
    assert pipeline.catch_up(env=env).copied == 3


def test_a_guest_connects_only_where_it_is_allowed(db, pipeline):
    db.create_items()
    with socket.create_server(("127.0.0.1", 0)) as peer:
        port = peer.getsockname()[1]
        options = {"mode": "connect", "address": f"127.0.0.1:{port}"}
        for hosts in [[], [f"127.0.0.1:{port - 1}"]]:
            use_plugin(pipeline, "probe_guest", options, allow={"hosts": hosts})
            pipeline.attempt().failed(1, "custom", f'hosts: ["127.0.0.1:{port}"]')
        use_plugin(pipeline, "probe_guest", options, allow={"hosts": [f"127.0.0.0/8:{port}"]})
        assert pipeline.catch_up().copied == 3


def test_a_log_flood_is_cut_short(db, pipeline):
    db.create_items()
    use_plugin(pipeline, "probe_guest", {"mode": "log-flood"})
    log = pipeline.catch_up().stderr
    assert log.count("plugin `custom`: line") == 100
    assert "logged 9900 more lines" in log


def test_a_mistake_about_a_plugin_has_a_fitting_fix(pipeline):
    use_plugin(pipeline, "redact", {"columns": ["a", "b"]}, {"plugins": ["custon"]})
    findings = pipeline.check("--offline")
    findings.one("error", "options.columns", '"a, b"')
    findings.one("error", "`custon`", "use custom, SOFT_DELETE")


def test_plugin_test_takes_an_entry_and_needs_input(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "in").write_text("text")
    entry, lines = tmp_path / "entry.yaml", tmp_path / "input.jsonl"
    test = ["plugin", "test", guest("probe_guest"), "--input", lines, "--print", "--entry", entry]
    lines.write_text('{"table": "a.b", "columns": {"id": "INT"}}\n{"row": {"id": 1}}\n')
    options = "options: {mode: read-file, path: data/in}\n"
    entry.write_text(options)
    run_inlet(*test).failed(1, "allow: {files:")
    entry.write_text(options + "allow: {files: [data]}\n")
    run_inlet(*test).succeeded()
    entry.write_text("")
    run_inlet(*test).failed(2, "entry.yaml: the file is empty")
    lines.write_text("\n")
    run_inlet(*test).failed(2, "input.jsonl is empty")


def test_plugin_test_names_a_flag_for_another_kind():
    run_inlet("plugin", "test", "mask", "--read-back", "true").failed(2, "--read-back is for")
    run_inlet("plugin", "test", "webhook", "--print").failed(2, "--print is for")
