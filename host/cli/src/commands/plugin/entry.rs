//! The entry of a plugin under test.

use std::path::Path;

use inlet_config::{Options, Report, read_keys};

/// `entry` names the component. `settings` is a file with more keys of that entry.
pub fn read_entry(entry: &[(&str, String)], settings: Option<&Path>, report: &Report) -> Options {
    let mut keys = settings.and_then(|path| read_keys(path, report)).unwrap_or(Options::of([], report));
    entry.iter().for_each(|(key, value)| keys.set((*key).to_owned(), value.clone()));
    keys.checked(inlet_wasm::KEYS)
}
