//! The `source` section of a pipeline that reads Paimon.

use std::collections::BTreeMap;
use std::path::Path;

use inlet_config::units::{number_in, parse_moment};
use inlet_config::{Form, Key, Options, Selection};
use inlet_core::{Diagnostic, Error, Result, Selector, Zone};

use super::scan::{ScanOptions, Version};
use crate::catalog::{TABLE_PROPERTIES, Warehouse, keys};

const TAG: &str = "scan.tag-name";
const SNAPSHOT: &str = "scan.snapshot-id";
const TIME: &str = "scan.timestamp";
const MILLIS: &str = "scan.timestamp-millis";
/// The dynamic options that change what Inlet reads, beside those above.
const HONOURED: [&str; 1] = ["deletion-vectors.merge-on-read"];
/// Those that Java doesn't let a reader change, or that choose rows in ways that Inlet doesn't. Each is a key's start.
const REFUSED: [&str; 17] = [
    "bucket",
    "merge-engine",
    "sequence.",
    "fields.",
    "rowkind.",
    "ignore-delete",
    "partial-update.",
    "aggregation.",
    "deletion-vectors.",
    "partition",
    "primary-key",
    "incremental-",
    "scan.",
    "branch",
    "consumer",
    "path",
    "type",
];

pub const SOURCE_KEYS: &[Key] = inlet_config::joined_keys![OWN_KEYS, keys::KEYS];
const OWN_KEYS: &[Key] = &[
    Key::new("tables", Form::Text, "Table patterns, as a comma list.").required(),
    Key::new("tables.exclude", Form::Text, "Patterns of tables to leave out."),
    Key::new(
        "partitions",
        Form::Text,
        "Only these, such as `day=${DATE},hour=${hour}`, with `;` between several.",
    ),
    Key::new("limit", Form::Number(0, i64::MAX), "At most this many rows of each table."),
    Key::new(TAG, Form::Text, "Read this tag, not the latest snapshot."),
    Key::new(SNAPSHOT, Form::Text, "Read this snapshot."),
    Key::new(TIME, Form::Text, "Read the last snapshot by this time, in `local-time-zone`."),
    Key::new(TABLE_PROPERTIES, Form::Text, "Paimon's dynamic options, for this read alone."),
];

pub struct SourceConfig {
    pub warehouse: Warehouse,
    pub selection: Selection,
    pub scan: ScanOptions,
    pub limit: usize,
}

impl SourceConfig {
    pub fn read(options: Options, base: &Path, zone: &Zone) -> Option<Self> {
        let options = options.checked(SOURCE_KEYS);
        let warehouse = Warehouse::read(&options, base);
        let exclude = options.parsed("tables.exclude", Selector::parse);
        let selection = options.parsed("tables", Selector::parse).map(|include| Selection {
            include,
            exclude,
            mention: options.mention("tables"),
        });
        let scan = ScanOptions {
            version: read_version(&options, zone),
            partitions: options.parsed("partitions", str::parse),
            table_options: read_table_options(&options),
        };
        Some(Self {
            warehouse: warehouse?,
            selection: selection?,
            scan,
            limit: options.number("limit").unwrap_or(usize::MAX),
        })
    }
}

fn read_version(options: &Options, zone: &Zone) -> Version {
    let parse = |key, text: &str| -> Result<Version> {
        Ok(match key {
            TAG => Version::Tag(text.to_owned()),
            SNAPSHOT => Version::Snapshot(number_in(1, i64::MAX)(text)?),
            MILLIS => Version::At(number_in(0, i64::MAX)(text)?),
            _ => Version::At(parse_moment(text, zone)?),
        })
    };
    let mut chosen = Version::Latest;
    for key in [TAG, SNAPSHOT, TIME, MILLIS] {
        for written in [key.to_owned(), format!("{TABLE_PROPERTIES}{key}")] {
            match options.parsed(&written, |text| parse(key, text)) {
                Some(_) if chosen != Version::Latest => {
                    let problem = Error::definition("another key says which snapshot to read too");
                    options.refuse(&written, problem.with_fix("keep one of them"));
                }
                version => chosen = version.unwrap_or(chosen),
            }
        }
    }
    chosen
}

fn read_table_options(options: &Options) -> BTreeMap<String, String> {
    let mut all = options.prefixed(TABLE_PROPERTIES);
    all.retain(|key, value| {
        let written = format!("{TABLE_PROPERTIES}{key}");
        let is_plain_mode = key == "scan.mode"
            && ["default", "latest", "latest-full", "from-snapshot", "from-timestamp"]
                .contains(&value.as_str());
        let is_honoured = HONOURED.contains(&key.as_str());
        if is_honoured || is_plain_mode || [TAG, SNAPSHOT, TIME, MILLIS].contains(&key.as_str()) {
            return is_honoured;
        }
        if REFUSED.iter().any(|start| key.starts_with(start)) {
            options.refuse(&written, Error::definition("a read can't set this option").with_fix("remove it"));
        } else {
            options.report.note(
                options
                    .mention(&written)
                    .remark(Diagnostic::about_file("it has no effect on how Inlet reads")),
            );
        }
        false
    });
    all
}
