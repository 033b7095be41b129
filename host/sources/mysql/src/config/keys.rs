//! The keys of the `source` section.

use inlet_config::{Form, Key};

pub const STARTUP_MODE: &str = "scan.startup.mode";
pub const OFFSET_FILE: &str = "scan.startup.specific-offset.file";
pub const OFFSET_POS: &str = "scan.startup.specific-offset.pos";
pub const OFFSET_GTIDS: &str = "scan.startup.specific-offset.gtid-set";
pub const CHUNK_SIZE: &str = "scan.incremental.snapshot.chunk.size";
pub const FILES: &str = "binlog.files";
pub const AS_TEXT: &str = "columns-as-text";
pub const TINYINT_AS_BOOLEAN: &str = "treat-tinyint1-as-boolean.enabled";
pub const TINYINT_AS_BIT: &str = "jdbc.properties.tinyInt1isBit";
pub const SERVER_ZONE: &str = "server-time-zone";
pub const TIMESTAMP: &str = "scan.startup.timestamp-millis";
pub const ROW_RATE: &str = "scan.snapshot.max-rows-per-second";
pub const SKIPPED: &str = "debezium.skipped.operations";
pub const SKIPS: [&str; 2] =
    ["scan.startup.specific-offset.skip-events", "scan.startup.specific-offset.skip-rows"];

pub const SSL_MODE: &str = "jdbc.properties.sslMode";
pub const USE_SSL: &str = "jdbc.properties.useSSL";
pub const REQUIRE_SSL: &str = "jdbc.properties.requireSSL";
pub const VERIFY_CERTIFICATE: &str = "jdbc.properties.verifyServerCertificate";
pub const DEBEZIUM_SSL_MODE: &str = "debezium.database.ssl.mode";
pub const SSL_MODES: &[&str] = &["DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"];
/// Each with the key of its password.
pub const TRUST_STORES: [(&str, &str); 2] = [
    ("jdbc.properties.trustCertificateKeyStoreUrl", "jdbc.properties.trustCertificateKeyStorePassword"),
    ("debezium.database.ssl.truststore", "debezium.database.ssl.truststore.password"),
];
pub const KEY_STORES: [(&str, &str); 2] = [
    ("jdbc.properties.clientCertificateKeyStoreUrl", "jdbc.properties.clientCertificateKeyStorePassword"),
    ("debezium.database.ssl.keystore", "debezium.database.ssl.keystore.password"),
];

const NO_DEBEZIUM: &str = "there's no Debezium, and Inlet needs no such setting";
const OWN_VALUES: &str = "a column's values follow from its type alone";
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
    Key::new(STARTUP_MODE, Form::Choice(MODES), "Where the first run starts.").or("initial"),
    Key::new(OFFSET_FILE, Form::Text, "For `specific-offset`: the binlog file."),
    Key::new(
        OFFSET_POS,
        Form::Number(4, i64::MAX),
        "For `specific-offset`: the offset of a transaction's start.",
    ),
    Key::new(
        OFFSET_GTIDS,
        Form::Text,
        "For `specific-offset`: the transactions to skip. It beats the file and the offset.",
    ),
    Key::new(
        SKIPS[0],
        Form::Number(0, i64::MAX),
        "For `specific-offset`: how many events of the first transaction to skip, from its BEGIN on, as Flink CDC counts them.",
    ),
    Key::new(
        SKIPS[1],
        Form::Number(0, i64::MAX),
        "For `specific-offset`: how many rows of the next event to skip.",
    ),
    Key::new(TIMESTAMP, Form::Number(0, i64::MAX), "For `timestamp`: milliseconds since 1970."),
    Key::new(
        ROW_RATE,
        Form::Number(1, i64::MAX),
        "The most rows that the copy reads in a second. The default is no cap.",
    ),
    Key::new(CHUNK_SIZE, Form::Number(1, i32::MAX as i64), "The most rows in a chunk of the copy.")
        .or("8096"),
    Key::new(
        "connect.timeout",
        Form::Duration,
        "For each attempt to connect, and how long an idle server may be silent (at least 3 s).",
    )
    .or("30s"),
    Key::new(
        "connect.max-retries",
        Form::Number(0, 1_000_000),
        "For each query. A run without an end keeps trying to get its binlog connection back.",
    )
    .or("3"),
    Key::new(
        TINYINT_AS_BOOLEAN,
        Form::Switch,
        "Whether TINYINT(1) becomes BOOLEAN. By default it does, until it holds another value than 0 or 1. With `true`, such a value is `true`.",
    ),
    Key::new(TINYINT_AS_BIT, Form::Switch, "`false` makes TINYINT(1) a TINYINT too."),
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
        "A comma list of DATE, TIME, DATETIME and TIMESTAMP columns to carry as text, as `DATABASE.TABLE.COLUMN`.",
    ),
    Key::new(FILES, Form::Texts, "Binlog files to replay, oldest first, in place of a server."),
    Key::new(
        SKIPPED,
        Form::Text,
        "A comma list of the changes to ignore: `c` inserts, `u` updates, `d` deletes, `t` truncates, or `none`.",
    ),
    Key::new(
        SSL_MODE,
        Form::Choice(SSL_MODES),
        "Whether to use TLS, and what to verify. It beats the next three. By default, TLS is used if the server offers it.",
    ),
    Key::new(USE_SSL, Form::Switch, "`true` is PREFERRED, the default, and `false` is DISABLED."),
    Key::new(REQUIRE_SSL, Form::Switch, "`true` is REQUIRED."),
    Key::new(VERIFY_CERTIFICATE, Form::Switch, "`true` is VERIFY_CA."),
    Key::new(DEBEZIUM_SSL_MODE, Form::Choice(SSL_MODES), "Like `sslMode`. The stricter of the two counts."),
    Key::new(
        TRUST_STORES[0].0,
        Form::Text,
        "The authorities to trust: a JKS, PKCS #12 or PEM file. The default is the system's.",
    ),
    Key::new(TRUST_STORES[0].1, Form::Text, "Its password."),
    Key::new(TRUST_STORES[1].0, Form::Text, "The same."),
    Key::new(TRUST_STORES[1].1, Form::Text, "Its password."),
    Key::new(KEY_STORES[0].0, Form::Text, "The client's key and certificate: a JKS, PKCS #12 or PEM file."),
    Key::new(KEY_STORES[0].1, Form::Text, "Its password."),
    Key::new(KEY_STORES[1].0, Form::Text, "The same."),
    Key::new(KEY_STORES[1].1, Form::Text, "Its password."),
    Key::needless(
        "scan.parse.online.schema.changes.enabled",
        Form::Switch,
        "gh-ost and pt-online-schema-change are always followed",
    ),
    Key::needless(
        "scan.incremental.snapshot.chunk.key-column",
        Form::Text,
        "a table is cut by its whole primary key, and one without a key is read in one scan",
    ),
    Key::needless(SERVER_ZONE, Form::Text, "TIMESTAMP values are read in UTC, whatever the server's zone"),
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
    Key::needless("jdbc.properties.", Form::Text, "there's no JDBC driver"),
    Key::needless(
        "debezium.snapshot.mode",
        Form::Text,
        "`scan.startup.mode` says where a run starts, as it does in Flink CDC",
    ),
    Key::needless(
        "debezium.include.schema.changes",
        Form::Text,
        "`schema-change.enabled` says whether schema changes are followed",
    ),
    Key::needless(
        "debezium.include.schema.comments",
        Form::Text,
        "`include-comments.enabled` says whether comments are kept",
    ),
    Key::needless("debezium.snapshot.lock.timeout.ms", Form::Text, "no global lock is ever taken"),
    Key::needless("debezium.snapshot.delay.ms", Form::Text, NO_DEBEZIUM),
    Key::needless(
        "debezium.snapshot.max.threads",
        Form::Text,
        "`pipeline.parallelism` says how many connections copy",
    ),
    Key::needless("debezium.snapshot.new.tables", Form::Text, NEW_TABLES),
    Key::needless("debezium.incremental.snapshot.", Form::Text, OWN_CHUNKS),
    Key::needless("debezium.binary.handling.mode", Form::Text, OWN_VALUES),
    Key::needless("debezium.enable.time.adjuster", Form::Text, OWN_VALUES),
    Key::needless("debezium.include.query", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.tombstones.on.delete", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.provide.transaction.metadata", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.retriable.restart.connector.wait.ms", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.errors.", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.offset.", Form::Text, "the position is in the state"),
    Key::needless("debezium.log.", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.snapshot.locking.mode", Form::Text, "no global lock is ever taken"),
    Key::needless("debezium.decimal.handling.mode", Form::Text, OWN_VALUES),
    Key::needless("debezium.bigint.unsigned.handling.mode", Form::Text, OWN_VALUES),
    Key::needless("debezium.time.precision.mode", Form::Text, OWN_VALUES),
    Key::needless("debezium.inconsistent.schema.handling.mode", Form::Text, "no change is ever skipped"),
    Key::needless("debezium.event.", Form::Text, "no change is ever skipped"),
    Key::needless("debezium.snapshot.fetch.size", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.min.row.count.to.stream.results", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.poll.interval.ms", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.binlog.buffer.size", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.max.", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.connect.", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.heartbeat.", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.database.", Form::Text, NO_DEBEZIUM),
    Key::needless("debezium.schema.history.", Form::Text, NO_DEBEZIUM),
    Key::refused("debezium.database.ssl.", "use `mode`, `truststore`, `keystore` and their passwords"),
    Key::refused(
        "debezium.",
        "there's no Debezium, and this setting might change the rows: remove it, or use a transform",
    ),
];
