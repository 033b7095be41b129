"""Options, patterns and variables of files that were written for Flink CDC."""

import pytest

from support.mysql import PASSWORD
from support.readers import assert_keyed
from support.verify import Verification


def test_debezium_options_without_an_effect_are_noted(db, pipeline):
    db.create_items()
    options = {"debezium.snapshot.mode": "never", "debezium.include.schema.changes": False}
    pipeline.source.update(options)
    findings = pipeline.check()
    for key in options:
        findings.one("note", key)
    assert not findings.warnings

    pipeline.catch_up()
    db.execute("ALTER TABLE items ADD colour INT")
    pipeline.catch_up()
    pipeline.assert_in_sync()


def test_key_options_count_for_the_tables_without_such_a_key(db, pipeline):
    db.create_items()
    db.execute(
        "CREATE TABLE loose (id INT, name VARCHAR(200), stock INT)",
        "INSERT INTO loose SELECT * FROM items",
    )
    pipeline.set_table_options({"primary-key": "name", "partition": "stock"})
    pipeline.add_transform("items", {"partition-keys": "name"})
    pipeline.catch_up()
    db.execute(*(f"UPDATE {name} SET stock = 0 WHERE id = 1" for name in ("items", "loose")))
    pipeline.catch_up()

    assert_keyed(pipeline, "items", ["id", "name"])
    assert_keyed(pipeline, "loose", ["name", "stock"])
    schemas = [pipeline.table(name).schema() for name in ("items", "loose")]
    assert [schema["partitionKeys"] for schema in schemas] == [["name"], ["stock"]]
    assert not {"primary-key", "partition"} & {key for s in schemas for key in s["options"]}
    Verification(pipeline).assert_equal()


def test_a_key_option_that_names_no_column_is_refused(db, pipeline):
    db.execute("CREATE TABLE loose (id INT)")
    pipeline.set_table_options({"primary-key": "code"})
    pipeline.check().one("error", "primary-key", "code")


def test_patterns_may_look_ahead_and_behind(db, pipeline):
    for name in ("items", "parts", "tmp_items", "items_bak", "items_log"):
        db.create_items(name)
    pipeline.source["tables"] = rf"{db.name}.(?!tmp_)\.*(?<!_bak)"
    pipeline.source["tables.exclude"] = rf"{db.name}.(?=\.*_log$)\.*"
    pipeline.add_transform(r"(?!items)\.*", {"filter": "id > 1"})
    pipeline.add_route(r"(?!parts)(\.*)", "ods_$1")
    pipeline.catch_up()
    db.create_items("tmp_later")
    db.create_items("later")
    pipeline.catch_up()

    assert pipeline.lake_tables() == {"ods_items", "parts", "ods_later"}
    pipeline.table("ods_items").assert_holds(db.rows("items"))
    pipeline.table("parts").assert_holds(db.rows("parts")[1:])


@pytest.mark.parametrize(
    "names",
    [("mysql.port", "secret_values.password"), ("MYSQL_PORT", "SECRET_VALUES_PASSWORD")],
    ids=["as-written", "as-in-a-shell"],
)
def test_a_variable_may_have_dots(db, pipeline, names):
    db.create_items()
    pipeline.source.update(port="${mysql.port}", password="${secret_values.password}")
    result = pipeline.catch_up(env=dict(zip(names, (str(db.server.port), PASSWORD), strict=True)))

    pipeline.assert_in_sync()
    assert PASSWORD not in result.stderr
    stored = [path.read_bytes() for path in pipeline.state.rglob("*") if path.is_file()]
    assert stored
    assert not any(PASSWORD.encode() in content for content in stored)


def test_a_variable_with_dots_that_is_not_set_is_named(pipeline):
    pipeline.source["password"] = "${secret_values.password}"
    pipeline.attempt().failed(2, "${secret_values.password}", "export SECRET_VALUES_PASSWORD")
