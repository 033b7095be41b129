//! A plugin's history, as the API and `inlet plugin history` give it.

use inlet_connector::Registry;
use inlet_core::Result;
use inlet_engine::{History, choose_rollback};
use inlet_state::{PastVersion, StateLog};
use serde::{Deserialize, Serialize};

use crate::status::Time;

#[derive(Serialize, Deserialize)]
pub struct PluginHistory {
    /// The oldest is first, and the last one runs.
    pub versions: Vec<VersionLine>,
    /// Where a rollback would go.
    pub rollback_to: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct VersionLine {
    /// A digest, or a bundled plugin's name.
    pub version: String,
    pub since: Time,
    pub positions: Vec<String>,
    /// The first and the last that it has written.
    pub checkpoints: Option<[u64; 2]>,
    pub failed_trial: bool,
}

impl PluginHistory {
    pub fn of(state: &StateLog, name: &str, connectors: Registry) -> Result<Self> {
        let History { versions, last_checkpoint } = History::of(state, name, connectors)?;
        let ends: Vec<_> =
            versions.iter().skip(1).map(|next| next.first_checkpoint - 1).chain([last_checkpoint]).collect();
        let line = |(past, last): (PastVersion, u64)| VersionLine {
            version: past.version,
            since: Time(past.since),
            positions: past.positions,
            checkpoints: (past.first_checkpoint <= last).then_some([past.first_checkpoint, last]),
            failed_trial: past.has_failed_trial,
        };
        Ok(Self {
            versions: versions.into_iter().zip(ends).map(line).collect(),
            rollback_to: choose_rollback(state, name, None).ok(),
        })
    }
}
