"""`inlet mcp`: its tools, and that a draft reaches only what the flags name."""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import jsonschema
import pytest
import yaml

from support.assistant import Assistant
from support.database import Database
from support.mysql import HOST, PASSWORD, USER
from support.pipeline import Pipeline

SECRET = "s3cr3t-of-the-machine"
ENV = {"MYSQL_PASSWORD": PASSWORD, "OTHER": SECRET}

Start = Callable[..., Assistant]


@pytest.fixture
def start(db: Database, tmp_path: Path) -> Iterator[Start]:
    """Afterwards, no server may have shown a secret, or made a file."""
    folder = tmp_path / "mcp"
    folder.mkdir()
    started: list[Assistant] = []
    with ExitStack() as stack:

        def one(*flags: str | Path, has_account: bool = True) -> Assistant:
            server = ("--port", str(db.server.port), "--user", USER, "--tables", rf"{db.name}.\.*")
            flags = (*server, *flags) if has_account else flags
            started.append(Assistant(folder, *flags, env={**ENV, "TMPDIR": str(folder)}))
            return stack.enter_context(closing(started[-1]))

        yield one
    for assistant in started:
        assert PASSWORD not in assistant.heard
        assert SECRET not in assistant.heard.lower()
    assert not list(folder.iterdir())


def draft(db: Database, rule: dict[str, Any] | None = None, **sections: Any) -> str:
    source = {
        "type": "mysql",
        "hostname": HOST,
        "port": db.server.port,
        "username": USER,
        "password": "${MYSQL_PASSWORD}",
        "tables": rf"{db.name}.\.*",
        **sections.pop("source", {}),
    }
    sink = {"type": "paimon", "catalog.properties.warehouse": "lake"}
    rules = [{"source-table": rf"{db.name}.\.*", **rule}] if rule else []
    return yaml.safe_dump({"source": source, "sink": sink, "transform": rules, **sections})


def messages(findings: Any) -> str:
    return "\n".join(problem["message"] for problem in findings["problems"])


def test_an_assistant_drafts_checks_and_previews(db: Database, start: Start) -> None:
    db.create_items("items_1", rows=30)
    db.create_items("items_2")
    db.execute("ALTER TABLE items_2 ADD note TEXT COMMENT 'new'")
    assistant = start()
    assert assistant.greeting["serverInfo"]["name"] == "inlet"
    tools = assistant.tools()
    assert sorted(tools) == [
        "check_pipeline",
        "describe_table",
        "draft_pipeline",
        "get_schema",
        "get_status",
        "list_tables",
        "preview_rows",
    ]
    assert all(tool["annotations"]["readOnlyHint"] for tool in tools.values())

    listed = assistant.call("list_tables", offset=1, limit=1)
    assert (listed["total"], listed["tables"]) == (2, [f"{db.name}.items_2"])
    assert listed["numbered"][0]["tables"] == 2
    described = assistant.call("describe_table", table=f"{db.name}.items_2")
    assert described["primary_key"] == ["id"]
    note = {"name": "note", "type": "STRING", "nullable": True, "comment": "new"}
    assert described["columns"][-1] == note

    text = assistant.call("draft_pipeline")["yaml"]
    schema = assistant.call("get_schema")
    assert "truncated" not in schema
    jsonschema.validate(yaml.safe_load(text), schema)
    findings = assistant.call("check_pipeline", yaml=text)
    assert (findings["ok"], findings["problems"]) == (True, [])
    assert findings["sink_tables"][0]["source_table_count"] == 2

    document = yaml.safe_load(text)
    document["transform"][0] |= {"filter": "id > 10", "plugins": ["mask"]}
    document["plugins"] = [{"name": "mask", "options": {"redact": "name"}}]
    first = f"{db.name}.items_1"
    preview = assistant.call("preview_rows", yaml=yaml.safe_dump(document), table=first, limit=2)
    [sink] = preview["sink_tables"]
    assert (preview["rows_read"], sink["rows_passed"], sink["name"]) == (30, 20, f"{db.name}.items")
    assert [(row["id"], row["note"], row["source_table"]) for row in sink["rows"]] == [
        (11, None, "items_1"),
        (12, None, "items_1"),
    ]
    assert "item" not in (sink["rows"][0]["name"] or "")


def test_mistakes_come_with_a_fix(db: Database, start: Start) -> None:
    db.create_items()
    assistant, table = start(), f"{db.name}.items"
    wrong = draft(db, {"projection": "id, nme"})
    [problem] = assistant.call("check_pipeline", yaml=wrong)["problems"]
    assert "nme" in wrong.splitlines()[problem["line"] - 1]
    assert "name" in problem["suggestion"]
    assert "nme" in assistant.refusal("preview_rows", yaml=wrong, table=table)
    for text, mention in [
        ("a: [", "YAML"),
        ("#" * 2_000_000, "1 MB"),
        (draft(db, {"filter": "(" * 500 + "id > 0" + ")" * 500}), "filter"),
        (draft(db, source={"usrname": "x"}), "usrname"),
        (draft(db, sink={"type": "paimon"}), "warehouse"),
        (draft(db, sink={"type": "piamon"}), "piamon"),
        (draft(db, {"projection": "id, name AS rowkind"}), "rowkind"),
    ]:
        findings = assistant.call("check_pipeline", yaml=text)
        assert not findings["ok"]
        assert mention in messages(findings)
    assert table in assistant.refusal("describe_table", table=f"{db.name}.itms")
    assert "path" in assistant.refusal("check_pipeline", path="pipeline.yaml")
    assert "error" in assistant.request("tools/call", {"name": "run"})


def test_a_draft_reads_no_variable(db: Database, start: Start) -> None:
    db.create_items()
    assistant = start()
    text = draft(db, {"projection": "id, '${OTHER} ${MYSQL_PASSWORD} ${UNSET}' AS said"})
    preview = assistant.call("preview_rows", yaml=text, table=f"{db.name}.items")
    assert preview["sink_tables"][0]["rows"][0]["said"] == "${OTHER} ${MYSQL_PASSWORD} ${UNSET}"
    for text in (
        draft(db, source={"tables": "${OTHER}"}),
        draft(db, pipeline={"parallelism": "${MYSQL_PASSWORD}"}),
        draft(db, pipeline={"local-time-zone": "${OTHER}", "execution.runtime-mode": "BATCH"}),
    ):
        assert not assistant.call("check_pipeline", yaml=text)["ok"]
    literal = assistant.call("check_pipeline", yaml=draft(db, source={"password": PASSWORD}))
    assert "written in the file" in messages(literal)


def test_a_draft_opens_no_file(db: Database, start: Start, tmp_path: Path) -> None:
    db.create_items()
    assistant, folder = start(), tmp_path / "private"

    def answers() -> list[Any]:
        file = str(folder / "hive-site.xml")
        tls = {"jdbc.properties.sslMode": "VERIFY_CA", "debezium.database.ssl.truststore": file}
        hive = {"catalog.properties.metastore": "hive", "catalog.properties.hive-conf-dir": folder}
        mask = {"name": "mask", "options": {"redact": "name"}, "allow": {"files": [str(folder)]}}
        drafts = [
            draft(db, source=tls),
            draft(db, source={"binlog.files": [file]}),
            draft(db, source={"type": "paimon", "catalog.properties.warehouse": str(folder)}),
            draft(db, source={"using.built-in-catalog": "db"}),
            draft(db, sink={"type": "paimon", **{key: str(it) for key, it in hive.items()}}),
            draft(db, plugins=[{"name": "own", "path": file, "sha256": "0" * 64}]),
            draft(db, plugins=[{"name": "own", "path": file}], sink={"type": "own"}),
            draft(db, {"plugins": ["mask"]}, plugins=[mask]),
        ]
        return [assistant.call("check_pipeline", yaml=text) for text in drafts]

    without = answers()
    assert [it["ok"] for it in without] == [True, False, False, True, True, False, True, True]
    folder.mkdir()
    (folder / "hive-site.xml").write_text(SECRET)
    assert answers() == without


def test_a_draft_connects_to_no_other_server(db: Database, start: Start) -> None:
    db.create_items()
    assistant, table = start(), f"{db.name}.items"
    with socket.create_server((HOST, 0)) as other:
        port = other.getsockname()[1]
        address, url = f"{HOST}:{port}", f"http://{HOST}:{port}"
        elsewhere = draft(db, source={"port": port})
        findings = assistant.call("check_pipeline", yaml=elsewhere)
        assert not findings["lists_all_tables"]
        assert "unchecked" in messages(findings)
        assistant.refusal("preview_rows", yaml=elsewhere, table=table)

        rest = {"metastore": "rest", "uri": url, "token.provider": "bear", "token": "${OTHER}"}
        bucket = {"warehouse": "s3://b/w", "s3.endpoint": url}
        bucket |= {"s3.access-key": "a", "s3.secret-key": "${OTHER}"}
        sinks: list[dict[str, Any]] = [
            {"type": "paimon", **{f"catalog.properties.{key}": it for key, it in keys.items()}}
            for keys in (rest, bucket, {"metastore": "hive", "uri": f"thrift://{address}"})
        ]
        sinks.append({"type": "webhook", "url": url, "allow.hosts": [address]})
        sinks.append({"type": "fluss", "bootstrap.servers": address})
        for sink in [*sinks, sinks[2:]]:
            findings = assistant.call("check_pipeline", yaml=draft(db, sink=sink))
            assert findings["ok"], findings
            assistant.call("preview_rows", yaml=draft(db, sink=sink), table=table)
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_the_flags_bound_what_is_seen(db: Database, start: Start) -> None:
    db.create_items()
    db.create_items("salaries")
    assistant, everything = start("--exclude", f"{db.name}.salaries"), r"\.*.\.*"
    text = draft(db, source={"tables": everything})
    assert assistant.call("list_tables", pattern=everything)["total"] == 1
    assert assistant.call("check_pipeline", yaml=text)["source_table_count"] == 1
    assert "1 source table " in assistant.call("draft_pipeline", pattern=everything)["summary"]
    for table in (f"{db.name}.salaries", "mysql.user"):
        assistant.refusal("describe_table", table=table)
        assistant.refusal("preview_rows", yaml=text, table=table)

    rowless = start("--no-rows")
    assert "preview_rows" not in rowless.tools()
    call = {"name": "preview_rows", "arguments": {"yaml": text, "table": f"{db.name}.items"}}
    assert "error" in rowless.request("tools/call", call)

    offline = start(has_account=False)
    assert "--user" in offline.refusal("list_tables")
    assert "--addr" in offline.refusal("get_status")
    assert offline.call("check_pipeline", yaml=text)["ok"]
    assert "url" in offline.call("get_schema", sink="webhook")["properties"]["sink"]["required"]


def test_answers_are_bounded(db: Database, start: Start) -> None:
    columns = ", ".join(f"c{number} MEDIUMTEXT" for number in range(40))
    db.execute(f"CREATE TABLE wide (id INT PRIMARY KEY, {columns})")
    db.insert("wide", [(number, *["é" * 2000] * 40) for number in range(25)])
    preview = start().call("preview_rows", yaml=draft(db), table=f"{db.name}.wide", limit=1000)
    assert preview["truncated"]
    assert preview["sink_tables"][0]["rows"][0]["c0"].endswith("é…")


def test_the_status_is_read_running_or_stopped(pipeline: Pipeline, start: Start) -> None:
    pipeline.database.create_items()
    process, address = pipeline.serve()
    assert start("--addr", address).call("get_status")["name"] == "test"
    process.stop()
    assert start("--state", pipeline.state).call("get_status")["phase"] == "stopped"
