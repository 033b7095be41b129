//! The keys of the `source` section.

use inlet_core::{Form, Key};

pub const STARTUP_MODE: &str = "scan.startup.mode";
pub const OFFSET_FILE: &str = "scan.startup.specific-offset.file";
pub const OFFSET_POS: &str = "scan.startup.specific-offset.pos";
pub const OFFSET_GTIDS: &str = "scan.startup.specific-offset.gtid-set";
pub const CHUNK_SIZE: &str = "scan.incremental.snapshot.chunk.size";
pub const FILES: &str = "binlog.files";
pub const AS_TEXT: &str = "columns-as-text";
pub const TINYINT_AS_BOOLEAN: &str = "treat-tinyint1-as-boolean.enabled";
pub const ONLINE_CHANGES: &str = "scan.parse.online.schema.changes.enabled";
pub const USE_TLS: &str = "jdbc.properties.useSSL";

const OWN_CHUNKS: &str = "chunks are found one after another as the copy goes";
const NEW_TABLES: &str = "a new table that matches is always picked up";
const COUNT: Form = Form::Number(0, i32::MAX as i64);
const MODES: &[&str] =
    &["initial", "snapshot", "earliest-offset", "latest-offset", "specific-offset", "timestamp"];

pub const KEYS: &[Key] = &[
    Key::new(
        "hostname",
        Form::Text,
        "The server. Required, as are the next two, unless `binlog.files` is given.",
    ),
    Key::new("username", Form::Text, "The account."),
    Key::new("password", Form::Text, "Its password. Write `${NAME}` to read it from the environment."),
    Key::new("port", Form::Number(1, 65_535), "The server's port.").or("3306"),
    Key::new("tables", Form::Text, "Table patterns.").required(),
    Key::new("tables.exclude", Form::Text, "Patterns of tables to leave out."),
    Key::new(
        "server-id",
        Form::Text,
        "A number, or a range of which the first is used. No other reader of the server may have it. The default \
         is random, above a billion.",
    ),
    Key::new(
        STARTUP_MODE,
        Form::Choice(MODES),
        "Where the first run starts. `timestamp` isn't supported yet.",
    )
    .or("initial"),
    Key::new(OFFSET_FILE, Form::Text, "For `specific-offset`: the binlog file."),
    Key::new(
        OFFSET_POS,
        Form::Number(4, u32::MAX as i64),
        "For `specific-offset`: the offset of a transaction's start.",
    ),
    Key::new(
        OFFSET_GTIDS,
        Form::Text,
        "For `specific-offset`: the transactions to skip. It beats the file and the offset.",
    ),
    Key::new(CHUNK_SIZE, Form::Number(1, i32::MAX as i64), "The most rows in a chunk of the copy.")
        .or("8096"),
    Key::new("connect.timeout", Form::Duration, "For each attempt to connect.").or("30s"),
    Key::new(
        "connect.max-retries",
        Form::Number(0, 1_000_000),
        "For each query. A run without an end keeps trying to get its binlog connection back.",
    )
    .or("3"),
    Key::new(TINYINT_AS_BOOLEAN, Form::Switch, "Whether TINYINT(1) becomes BOOLEAN.").or("true"),
    Key::new(
        "include-comments.enabled",
        Form::Switch,
        "Whether the comments of tables and columns reach the sink.",
    )
    .or("false"),
    Key::new("schema-change.enabled", Form::Switch, "`false` is `schema.change.behavior: IGNORE`.")
        .or("true"),
    Key::new(
        "metadata.list",
        Form::Text,
        "`op_ts` lets expressions read it. `table_name`, `database_name` and `row_kind` have no effect.",
    ),
    Key::new(
        AS_TEXT,
        Form::Text,
        "A comma list of DATE, TIME and DATETIME columns to carry as text, as `DATABASE.TABLE.COLUMN`.",
    ),
    Key::new(FILES, Form::Texts, "Binlog files to replay, oldest first, in place of a server."),
    Key::new(
        ONLINE_CHANGES,
        Form::Switch,
        "`true`, for gh-ost and pt-online-schema-change, isn't supported yet.",
    )
    .or("false"),
    Key::new(USE_TLS, Form::Switch, "`true` isn't supported yet.").or("false"),
    Key::needless(
        "server-time-zone",
        Form::Text,
        "TIMESTAMP values are read in UTC, whatever the server's zone",
    ),
    Key::needless("scan.snapshot.fetch.size", COUNT, "a chunk's rows are streamed"),
    Key::needless("chunk-meta.group.size", COUNT, OWN_CHUNKS),
    Key::needless("chunk-key.even-distribution.factor.", Form::Text, OWN_CHUNKS),
    Key::needless("split-key.even-distribution.factor.", Form::Text, OWN_CHUNKS),
    Key::needless("scan.incremental.snapshot.unbounded-chunk-first.enabled", Form::Switch, OWN_CHUNKS),
    Key::needless(
        "scan.incremental.snapshot.backfill.skip",
        Form::Switch,
        "every chunk is reconciled with the binlog",
    ),
    Key::needless(
        "scan.incremental.close-idle-reader.enabled",
        Form::Switch,
        "the copy's connections always close when it ends",
    ),
    Key::needless(
        "scan.emit.create-table-events.in-batch.enabled",
        Form::Switch,
        "tables are always made in batches",
    ),
    Key::needless(
        "scan.only.deserialize.captured.tables.changelog.enabled",
        Form::Switch,
        "other tables' rows are never decoded",
    ),
    Key::needless("scan.newly-added-table.enabled", Form::Switch, NEW_TABLES),
    Key::needless("scan.binlog.newly-added-table.enabled", Form::Switch, NEW_TABLES),
    Key::needless(
        "connection.pool.size",
        COUNT,
        "there's one connection for each unit of `pipeline.parallelism`, and two more",
    ),
    Key::needless("heartbeat.interval", Form::Duration, "the server sends a heartbeat every second"),
    Key::needless("use.legacy.json.format", Form::Switch, "JSON is always written as a SELECT shows it"),
    Key::needless(
        "jdbc.properties.allowPublicKeyRetrieval",
        Form::Switch,
        "the server's key is always fetched when the login needs it",
    ),
    Key::not_built("scan.startup.timestamp-millis", "Start at a time."),
    Key::not_built("scan.startup.specific-offset.skip-events", "Start within a transaction."),
    Key::not_built("scan.startup.specific-offset.skip-rows", "Start within an event."),
    Key::not_built(
        "scan.incremental.snapshot.chunk.key-column",
        "Cut a table into chunks by another column.",
    ),
    Key::not_built("jdbc.properties.", "Other settings of the JDBC driver."),
    Key::not_built("debezium.", "Settings of Debezium."),
];
