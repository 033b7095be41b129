//! Where another reader goes on from a stopped pipeline.

use inlet_core::{Result, StateEntries};

use crate::binlog::xa;
use crate::config::keys::{OFFSET_FILE, OFFSET_GTIDS, OFFSET_POS, STARTUP_MODE};
use crate::copy::COPIES;
use crate::survey::Saved;

pub struct Handover {
    /// The keys of a `source` section, for Flink CDC or for Inlet.
    pub settings: Vec<(&'static str, String)>,
    /// Why a reader that starts there wouldn't give just the missing changes.
    pub caveats: Vec<String>,
}

/// From one server's state. `None` before its first checkpoint.
pub fn handover(state: &StateEntries) -> Result<Option<Handover>> {
    let Some(Saved { position, .. }) = Saved::read(state)? else { return Ok(None) };
    let mut settings = vec![(STARTUP_MODE, "specific-offset".to_owned())];
    match position.gtids.as_ref().map(ToString::to_string).filter(|set| !set.is_empty()) {
        Some(gtids) => settings.push((OFFSET_GTIDS, gtids)),
        None => settings.extend([(OFFSET_FILE, position.file), (OFFSET_POS, position.offset.to_string())]),
    }
    let count = |prefix: &str| state.keys().filter(|key| key.starts_with(prefix)).count();
    let caveats = [
        (count(COPIES) > 0, format!("the copy of {} of the tables is unfinished", count(COPIES))),
        (
            !position.partly_read.is_empty(),
            "a part of the next transaction is in the sink already".to_owned(),
        ),
        (
            count(xa::STATE_PREFIX) > 0,
            "an XA transaction was prepared before it, and isn't committed yet".to_owned(),
        ),
    ];
    Ok(Some(Handover {
        settings,
        caveats: caveats.into_iter().filter_map(|(holds, why)| holds.then_some(why)).collect(),
    }))
}
