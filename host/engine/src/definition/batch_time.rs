//! The time that a batch run is for.

use chrono::{DateTime, NaiveDateTime};
use inlet_core::options::Node;
use inlet_core::units::parse_moment;
use inlet_core::{Error, Options, Report, Result, Within, now_millis};

use super::{Inputs, Settings, environment};

/// On the pipeline's clocks; `None` unless it's a batch. `tree` is the file as written.
pub fn of(inputs: &Inputs, tree: &Node) -> Result<Option<NaiveDateTime>> {
    // The settings are read again once the time is known, and their mistakes are told then.
    let (mut tree, unheard) = (tree.clone(), Report::default());
    environment::substitute(&mut tree, Some(NaiveDateTime::default()), &unheard);
    let Settings { zone, is_batch, .. } =
        Settings::read(&inputs.pipeline_section(&Options::new("", tree, &unheard)).0);
    if inputs.at.is_some() && !is_batch {
        return Err(Error::definition("--at is only for batch runs").with_fix("leave it out"));
    }
    let instant =
        inputs.at.as_ref().map_or(Ok(now_millis()), |text| parse_moment(text, &zone)).within(|| "--at")?;
    Ok(DateTime::from_timestamp_micros(zone.to_local(instant * 1000))
        .filter(|_| is_batch)
        .map(|time| time.naive_utc()))
}
