"""The statements with which gh-ost and pt-online-schema-change alter a table whose key is `id`.

Each is a generator. It pauses wherever the application may write, and ends after the clean-up.
"""

from collections.abc import Iterator, Mapping

from .database import Database


def _shared_columns(
    db: Database, table: str, shadow: str, renamed: Mapping[str, str]
) -> dict[str, str]:
    old, new = ([row[0] for row in db.query(f"SHOW COLUMNS FROM `{t}`")] for t in (table, shadow))
    return {name: renamed.get(name, name) for name in old if renamed.get(name, name) in new}


def gh_ost(
    db: Database,
    table: str,
    change: str,
    renamed: Mapping[str, str] | None = None,
    *,
    two_step: bool = False,
    timestamp: str = "",
) -> Iterator[None]:
    """`two_step` is `--cut-over=two-step`, and `timestamp` is from `--timestamp-old-table`."""
    source = f"`{db.name}`.`{table}`"
    ghost, log, old = (f"`{db.name}`.`_{table}_{end}`" for end in ("gho", "ghc", f"{timestamp}del"))

    def note(hint: str) -> None:
        db.execute(
            f"insert /* gh-ost */ into {log} (id, hint, value) values (NULLIF(2, 0), 'state',"
            f" '{hint}') on duplicate key update last_update=NOW(), value=VALUES(value)"
        )

    def bring_up_to_date() -> None:
        columns = _shared_columns(db, table, f"_{table}_gho", renamed or {})
        db.execute(
            f"delete /* gh-ost */ from {ghost} where id not in (select id from {source})",
            f"replace /* gh-ost {source} */ into {ghost} ({', '.join(columns.values())})"
            f" (select {', '.join(columns)} from {source} force index (`PRIMARY`))",
        )

    db.execute(
        f"drop /* gh-ost */ table if exists {log}",
        f"create /* gh-ost */ table {log} (id bigint unsigned auto_increment,"
        " last_update timestamp not null DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,"
        " hint varchar(64) charset ascii not null, value varchar(4096) charset ascii not null,"
        " primary key(id), unique key hint_uidx(hint))"
        " auto_increment=256 comment='gh-ost changelog'",
        f"create /* gh-ost */ table {ghost} like {source}",
    )
    yield
    db.execute(
        f"alter /* gh-ost */ table {ghost} {change}",
        f"alter /* gh-ost */ table {ghost} AUTO_INCREMENT=100",
    )
    note("GhostTableMigrated")
    bring_up_to_date()
    yield
    note("AllEventsUpToLockProcessed")
    bring_up_to_date()
    if two_step:
        db.execute(
            f"alter /* gh-ost */ table {source} rename `_{table}_{timestamp}del`",
            f"alter /* gh-ost */ table {ghost} rename `{table}`",
        )
    else:
        db.execute(
            f"create /* gh-ost */ table {old} (id int auto_increment primary key)"
            " engine=InnoDB comment='ghost-cut-over-sentry'",
            f"drop /* gh-ost */ table if exists {old}",
            f"rename /* gh-ost */ table {source} to {old}, {ghost} to {source}",
        )
    yield
    db.execute(*(f"drop /* gh-ost */ table if exists {name}" for name in (log, old)))


def pt_osc(
    db: Database,
    table: str,
    change: str,
    renamed: Mapping[str, str] | None = None,
    *,
    prefix: str = "_",
    drop_swap: bool = False,
) -> Iterator[None]:
    """It lengthens `prefix` while a name is taken. `drop_swap` is a method for foreign keys."""
    source = f"`{db.name}`.`{table}`"
    new, old = (f"`{db.name}`.`{prefix}{table}_{end}`" for end in ("new", "old"))
    [(_, definition)] = db.query(f"SHOW CREATE TABLE {source}")
    db.execute(definition.replace(f"`{table}`", new, 1))
    yield
    db.execute(f"ALTER TABLE {new} {change}")
    columns = _shared_columns(db, table, f"{prefix}{table}_new", renamed or {})
    targets = ", ".join(columns.values())
    replace = f"REPLACE INTO {new} ({targets}) VALUES ({', '.join(f'NEW.{c}' for c in columns)})"
    delete = f"DELETE IGNORE FROM {new} WHERE {new}.`id` <=> OLD.`id`"
    bodies = {"DELETE": delete, "UPDATE": f"BEGIN {delete}; {replace}; END", "INSERT": replace}
    triggers = {event: f"`pt_osc_{db.name}_{table}_{event[:3].lower()}`" for event in bodies}
    for event, body in bodies.items():
        db.execute(
            f"CREATE TRIGGER {triggers[event]} AFTER {event} ON {source} FOR EACH ROW {body}"
        )
    db.execute(
        f"INSERT LOW_PRIORITY IGNORE INTO {new} ({targets}) SELECT {', '.join(columns)}"
        f" FROM {source} LOCK IN SHARE MODE /*pt-online-schema-change 4711 copy table*/"
    )
    yield
    db.execute(f"ANALYZE TABLE {new} /* pt-online-schema-change */")
    if drop_swap:
        db.execute(f"DROP TABLE IF EXISTS {source}", f"RENAME TABLE {new} TO {source}")
    else:
        db.execute(f"RENAME TABLE {source} TO {old}, {new} TO {source}")
    yield
    db.execute(f"DROP TABLE IF EXISTS {old}")
    db.execute(*(f"DROP TRIGGER IF EXISTS `{db.name}`.{name}" for name in triggers.values()))


def finish(migration: Iterator[None]) -> None:
    for _ in migration:
        pass
