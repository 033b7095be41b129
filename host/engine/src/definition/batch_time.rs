//! The time that a batch run is for.

use chrono::{DateTime, NaiveDateTime};
use inlet_config::units::parse_moment;
use inlet_config::{Node, OptionValue, Options, Report};
use inlet_core::{Error, Within, checksum, is_secret, now_millis};

use super::{Inputs, Settings};

/// On the pipeline's clocks; `None` unless it's a batch. `tree` is the file as written.
pub fn of(inputs: &Inputs, tree: &Node, report: &Report) -> Option<NaiveDateTime> {
    // The settings are read again once the time is known, and their mistakes are told then.
    let (mut tree, unheard) = (tree.clone(), Report::default());
    inputs.substitute(&mut tree, Some(NaiveDateTime::default()), &unheard);
    let Settings { zone, is_batch, .. } =
        Settings::read(&inputs.pipeline_section(&Options::new("", tree, &unheard)).0);
    if inputs.at.is_some() && !is_batch {
        report.error(Error::definition("--at is only for batch runs").with_fix("leave it out"));
    }
    let given = inputs.at.as_ref().and_then(|text| report.ok(parse_moment(text, &zone).within(|| "--at")));
    let time = DateTime::from_timestamp_micros(zone.to_local(given.unwrap_or_else(now_millis) * 1000))?;
    (is_batch || inputs.at.is_some()).then(|| time.naive_utc())
}

/// The same for two runs with the same `--at`, whose files say the same once they're filled in.
pub fn label(inputs: &Inputs, tree: &Node) -> String {
    fn spell(node: &Node, text: &mut String) {
        match &node.value {
            OptionValue::Text(value) => text.extend([value, "\n"]),
            OptionValue::List(items) => items.iter().for_each(|item| spell(item, text)),
            OptionValue::Map(entries) => {
                entries.iter().filter(|(key, _)| !is_secret(key)).for_each(|(key, entry)| {
                    text.extend([key, "="]);
                    spell(entry, text);
                })
            }
        }
    }
    let mut text = inputs.at.clone().unwrap_or_default();
    spell(tree, &mut text);
    format!("{:08x}", checksum(text.as_bytes()))
}
