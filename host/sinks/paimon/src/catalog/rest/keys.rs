//! The REST catalog's keys in a pipeline file, as Java Paimon names them.

use inlet_config::{Form, Key};

pub const PROPERTIES: &str = "catalog.properties.";
pub const URI: &str = "catalog.properties.uri";
pub const WAREHOUSE: &str = "catalog.properties.warehouse";

pub const PROVIDER: Key = Key::new(
    "catalog.properties.token.provider",
    Form::Choice(&["bear", "dlf"]),
    "How a REST catalog is told who calls: by a bearer token, or by DLF's signatures.",
);
pub const TOKEN: Key = Key::new("catalog.properties.token", Form::Text, "The bearer token.");
pub const KEY_ID: Key = Key::new(
    "catalog.properties.dlf.access-key-id",
    Form::Text,
    "Otherwise `ALIBABA_CLOUD_ACCESS_KEY_ID`, in the environment.",
);
pub const KEY_SECRET: Key = Key::new(
    "catalog.properties.dlf.access-key-secret",
    Form::Text,
    "Otherwise `ALIBABA_CLOUD_ACCESS_KEY_SECRET`.",
);
pub const SECURITY_TOKEN: Key = Key::new(
    "catalog.properties.dlf.security-token",
    Form::Text,
    "For a temporary key. Otherwise `ALIBABA_CLOUD_SECURITY_TOKEN`.",
);
pub const LOADER: Key = Key::new(
    "catalog.properties.dlf.token-loader",
    Form::Choice(&["ecs", "local_file"]),
    "Takes temporary keys from the ECS instance's role, or from `dlf.token-path`.",
);
pub const TOKEN_PATH: Key = Key::new(
    "catalog.properties.dlf.token-path",
    Form::Text,
    "A JSON file with a key, which is read again before that expires.",
);
pub const ECS_URL: Key =
    Key::new("catalog.properties.dlf.token-ecs-metadata-url", Form::Text, "Where the `ecs` loader asks.")
        .or("http://100.100.100.200/latest/meta-data/Ram/security-credentials/");
pub const ECS_ROLE: Key = Key::new(
    "catalog.properties.dlf.token-ecs-role-name",
    Form::Text,
    "Otherwise the role that the instance has.",
);
pub const REGION: Key = Key::new(
    "catalog.properties.dlf.region",
    Form::Text,
    "Otherwise the one in `uri`, or `ALIBABA_CLOUD_REGION_ID`.",
);
pub const ALGORITHM: Key = Key::new(
    "catalog.properties.dlf.signing-algorithm",
    Form::Choice(&["default", "openapi", "openapi-v4"]),
    "Otherwise `openapi` if `uri` contains `dlfnext`.",
);
pub const OSS_ENDPOINT: Key = Key::new(
    "catalog.properties.dlf.oss-endpoint",
    Form::Text,
    "Replaces the OSS endpoint that the REST catalog gives.",
);
pub const DATA_TOKEN: Key = Key::new(
    "catalog.properties.data-token.enabled",
    Form::Switch,
    "Asks the REST catalog for each table's storage credentials. Otherwise as the server says.",
);
pub const PREFIX: Key = Key::new(
    "catalog.properties.prefix",
    Form::Text,
    "The catalog's part of each request's path. Otherwise as the server says.",
);
pub const HEADERS: Key =
    Key::new("catalog.properties.header.", Form::Text, "An HTTP header for each request to a REST catalog.");

pub const KEYS: &[Key] = &[
    PROVIDER,
    TOKEN,
    KEY_ID,
    KEY_SECRET,
    SECURITY_TOKEN,
    LOADER,
    TOKEN_PATH,
    ECS_URL,
    ECS_ROLE,
    REGION,
    ALGORITHM,
    OSS_ENDPOINT,
    DATA_TOKEN,
    PREFIX,
    HEADERS,
    Key::needless("catalog.properties.io-cache.", Form::Text, "Inlet doesn't read through JindoCache"),
    Key::needless(
        "catalog.properties.rest.client.",
        Form::Text,
        "Inlet sets its own connections, timeouts and retries",
    ),
];

/// As Java and the server's settings have it.
pub fn short(key: &Key) -> &'static str {
    key.name.strip_prefix(PROPERTIES).unwrap_or(key.name)
}
