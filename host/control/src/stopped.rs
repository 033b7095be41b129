//! Where a stopped pipeline stands, for another reader to go on from.

use base64::prelude::{BASE64_STANDARD, Engine};
use inlet_connector::Registry;
use inlet_core::{Result, ServerId, Shard};
use inlet_engine::{shortfalls, states_by_server};
use inlet_state::{Savepoint, StateLog};
use serde::{Deserialize, Serialize};

/// The answer to `POST /stop`.
#[derive(Serialize, Deserialize)]
pub struct Stopped {
    pub shard: Option<String>,
    pub sources: Vec<Handover>,
    /// Why a reader that starts there wouldn't give just the missing changes.
    pub caveats: Vec<String>,
    /// In Base64, if it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub savepoint: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Handover {
    pub id: u32,
    /// Keys of a `source` section.
    pub settings: serde_json::Map<String, serde_json::Value>,
}

impl Stopped {
    pub fn at(state: &StateLog, shard: Shard, with_savepoint: bool, connectors: Registry) -> Result<Self> {
        let (mut sources, mut caveats) = (Vec::new(), Vec::new());
        for (ServerId(id), own) in states_by_server(state) {
            let Some(handover) = connectors.describe(&own)? else { continue };
            let settings = handover.settings.into_iter().map(|(key, value)| (key.to_owned(), value.into()));
            sources.push(Handover { id, settings: settings.collect() });
            caveats.extend(handover.caveats);
        }
        caveats.extend(shortfalls(state)?);
        let savepoint = with_savepoint.then(|| Savepoint::take(state, shard)).transpose()?;
        Ok(Self {
            shard: (shard != Shard::WHOLE).then(|| shard.to_string()),
            sources,
            caveats,
            savepoint: savepoint.map(|bytes| BASE64_STANDARD.encode(bytes)),
        })
    }
}
