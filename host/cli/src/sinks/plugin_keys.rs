//! The keys of the sinks that are plugins. The bundled ones read theirs again, and check the values.

use inlet_config::{Form, Key};
use inlet_engine::RETRY_TIMEOUT;
use inlet_wasm::SANDBOX_KEYS;

/// The host reads these, and the plugin never sees them.
pub const HOST: [Key; 5] = [
    Key { about: "As in `plugins`.", ..SANDBOX_KEYS[0] },
    Key { about: "As in `plugins`.", ..SANDBOX_KEYS[1] },
    Key::new("limits.", Form::Any, "A key of `limits`, on one line."),
    Key::new("allow.", Form::Any, "A key of `allow`, on one line."),
    RETRY_TIMEOUT,
];

macro_rules! with_host_keys {
    ($($key:expr),* $(,)?) => { &[$($key,)* HOST[0], HOST[1], HOST[2], HOST[3], HOST[4]] };
}

pub const ANY_PLUGIN_KEYS: &[Key] = with_host_keys![Key::new(
    "",
    Form::Text,
    "An option for the plugin. It beats those of the plugin's entry."
)];

pub const FLUSS: &[Key] = with_host_keys![
    Key::new("bootstrap.servers", Form::Text, "Servers of the cluster, as `HOST:PORT,HOST:PORT`.").required(),
    Key::new(
        "bucket.key",
        Form::Text,
        "For new tables, as `db.a:x,y;db.b:z`. The default is the primary key, less the partition keys."
    ),
    Key::new("bucket.num", Form::Text, "For new tables, as `db.a:4;db.b:8`. The default is the cluster's."),
    Key::new("properties.table.", Form::Text, "Fluss's `table.*` properties, for new tables."),
    Key::new(
        "properties.client.",
        Form::Text,
        "Fluss's `client.*` options. [Fluss](fluss.md) lists those that have an effect."
    ),
];

pub const WEBHOOK: &[Key] = with_host_keys![
    Key::new("url", Form::Text, "Where batches are posted. `allow.hosts` must list its host.").required(),
    Key::new("format", Form::Choice(&["debezium-json", "canal-json", "debezium", "canal"]), "The envelope.")
        .or("debezium-json"),
    Key::new("headers.", Form::Text, "A header of each request."),
    Key::new("batch.max-rows", Form::Number(1, i32::MAX as i64), "In one request.").or("1000"),
    Key::new(
        "wait-for-checkpoint",
        Form::Switch,
        "Post changes once they're stored, so that a repeated request has the same key."
    )
    .or("true"),
];
