//! The server's settings, merged with the user's.

use std::collections::BTreeMap;

use inlet_config::Key;
use serde::Deserialize;

use super::http::Headers;
use super::keys;
use super::keys::short;

pub type Settings = BTreeMap<String, String>;

pub struct Config {
    /// The server's defaults and overrides.
    pub recommended: Settings,
    /// The same, with the user's between them.
    merged: Settings,
    pub headers: Headers,
}

#[derive(Deserialize)]
pub struct ConfigReply {
    defaults: Option<BTreeMap<String, Option<String>>>,
    overrides: Option<BTreeMap<String, Option<String>>>,
}

impl Config {
    pub fn new(reply: ConfigReply, own: &Settings) -> Self {
        let around = |own: &Settings| {
            let mut all = reply.defaults.clone().unwrap_or_default();
            all.extend(own.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
            all.extend(reply.overrides.clone().unwrap_or_default());
            all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect::<Settings>()
        };
        let merged = around(own);
        Self { recommended: around(&Settings::new()), headers: headers_in(&merged), merged }
    }

    pub fn get(&self, key: &Key) -> Option<&str> {
        self.merged.get(short(key)).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Storage settings from the server, with the endpoint that the user prefers.
    pub fn for_storage(&self, mut settings: Settings) -> Settings {
        settings.extend(
            self.get(&keys::OSS_ENDPOINT).map(|endpoint| ("fs.oss.endpoint".into(), endpoint.into())),
        );
        settings
    }
}

pub fn headers_in(settings: &Settings) -> Headers {
    let header = |(key, value): (&String, &String)| {
        Some((key.strip_prefix(short(&keys::HEADERS))?.to_lowercase(), value.clone()))
    };
    settings.iter().filter_map(header).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_users_settings_beat_defaults_and_lose_to_overrides() {
        let reply = json!({
            "defaults": {"prefix": "theirs", "header.A": "default", "header.B": "default", "header.C": "default"},
            "overrides": {"header.B": "override", "header.C": null},
        });
        let own = ["prefix", "header.B"].map(|key| (key.to_owned(), "own".to_owned()));
        let config = Config::new(serde_json::from_value(reply).unwrap(), &own.into());
        assert_eq!(config.get(&keys::PREFIX), Some("own"));
        assert_eq!(json!(config.headers), json!({"a": "default", "b": "override"}));
    }
}
