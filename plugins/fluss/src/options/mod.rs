//! The sink's options, which are Flink CDC's.

mod client;
mod login;
mod reader;
mod units;

use std::collections::BTreeMap;

pub use client::Client;
use inlet_sdk::{Options, SinkError, SinkResult};
use reader::Reader;

use crate::rpc::Address;

pub struct Config {
    pub bootstrap: Vec<Address>,
    pub client: Client,
    pub settings: Settings,
    pub warnings: Vec<String>,
}

/// What the pipeline asks of its tables. The first two are by `DATABASE.TABLE`.
pub struct Settings {
    pub bucket_keys: BTreeMap<String, Vec<String>>,
    pub bucket_counts: BTreeMap<String, usize>,
    /// The names start with `table.`.
    pub table_properties: BTreeMap<String, String>,
}

impl Config {
    pub fn read(options: &Options) -> SinkResult<Self> {
        let mut reader = Reader::new(options);
        let servers = "one or more of HOST:PORT, with commas between them";
        let bootstrap = reader.parse("bootstrap.servers", servers, addresses)?.ok_or_else(|| {
            SinkError::fatal("the Fluss sink needs `bootstrap.servers`").with_fix(format!("give {servers}"))
        })?;
        let bucket_keys =
            reader.parse("bucket.key", "tables and columns, as in db.a:id,day;db.b:id", |text| {
                by_table(text, columns)
            })?;
        let bucket_counts =
            reader.parse("bucket.num", "tables and numbers above 0, as in db.a:4;db.b:8", |text| {
                by_table(text, |count| {
                    count.parse::<i32>().ok().filter(|&count| count > 0).map(|count| count as usize)
                })
            })?;
        let client = Client::read(&mut reader)?;

        let Reader { unread, mut warnings } = reader;
        let mut table_properties = BTreeMap::new();
        for (key, value) in unread {
            match key.strip_prefix("properties.") {
                Some(name) if name.starts_with("table.") => {
                    drop(table_properties.insert(name.into(), value.into()))
                }
                Some(name) if name.starts_with("client.") => warnings.push(format!("`{key}` has no effect")),
                _ => {
                    let known = "bootstrap.servers, bucket.key, bucket.num, properties.table.* and properties.client.*";
                    return Err(SinkError::fatal(format!("the Fluss sink has no option `{key}`"))
                        .with_fix(format!("remove it; the options are {known}")));
                }
            }
        }
        let (bucket_keys, bucket_counts) =
            (bucket_keys.unwrap_or_default(), bucket_counts.unwrap_or_default());
        Ok(Self {
            bootstrap,
            client,
            settings: Settings { bucket_keys, bucket_counts, table_properties },
            warnings,
        })
    }
}

fn items<'a>(text: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
    text.split(separators).map(str::trim).filter(|item| !item.is_empty())
}

fn addresses(text: &str) -> Option<Vec<Address>> {
    let address = |item: &str| {
        let (host, port) =
            item.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains('/'))?;
        Some(Address { host: host.into(), port: port.parse().ok().filter(|&port| port > 0)? })
    };
    items(text, &[',', ';']).map(address).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
}

fn columns(text: &str) -> Option<Vec<String>> {
    Some(items(text, &[',']).map(str::to_owned).collect::<Vec<_>>()).filter(|names| !names.is_empty())
}

fn by_table<T>(text: &str, parse: impl Fn(&str) -> Option<T>) -> Option<BTreeMap<String, T>> {
    let entry = |item: &str| {
        let (table, value) = item.split_once(':').filter(|(table, _)| table.contains('.'))?;
        Some((table.trim().to_owned(), parse(value.trim())?))
    };
    items(text, &[';']).map(entry).collect()
}

#[cfg(test)]
pub mod tests {
    use std::time::Duration;

    use super::*;

    fn read(pairs: &[(&str, &str)]) -> SinkResult<Config> {
        let pairs = [("bootstrap.servers", "a:1; b:2,[::1]:3")].iter().chain(pairs);
        Config::read(&pairs.map(|&(key, value)| (key.into(), value.into())).collect())
    }

    pub fn settings(pairs: &[(&str, &str)]) -> SinkResult<Settings> {
        Ok(read(pairs)?.settings)
    }

    #[test]
    fn options_are_honoured_or_reported() {
        let config = read(&[
            ("bucket.key", "d.a: x, y; d.b:z;"),
            ("properties.client.request-timeout", "2 min"),
            ("properties.client.writer.batch-size", "64KB"),
            ("properties.client.writer.retries", "3"),
            ("properties.table.log.ttl", "1d"),
        ])
        .unwrap();
        assert_eq!((config.bootstrap.len(), &config.settings.bucket_keys["d.a"][1]), (3, &"y".into()));
        assert_eq!(
            (config.client.request_timeout, config.client.batch_size),
            (Duration::from_secs(120), 65_536)
        );
        assert_eq!(config.settings.table_properties["table.log.ttl"], "1d");
        assert_eq!(config.warnings, ["`properties.client.writer.retries` has no effect"]);
    }

    #[test]
    fn a_bad_value_is_refused_with_its_key_and_a_fix() {
        for (key, value) in [
            ("bootstrap.servers", "host"),
            ("bucket.key", "d.a"),
            ("bucket.num", "d.a:0"),
            ("bucket.count", "4"),
            ("properties.client.writer.acks", "2"),
            ("properties.client.connect-timeout", "soon"),
            ("properties.client.security.protocol", "SASL"),
        ] {
            let error = read(&[(key, value)]).err().unwrap();
            assert!(error.message.contains(key) && !error.fix.is_empty(), "{error}");
        }
    }
}
