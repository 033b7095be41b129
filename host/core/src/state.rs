//! The keyed bytes that a checkpoint stores for a source or a sink.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Context, Result};

pub type StateEntries = BTreeMap<String, Vec<u8>>;

/// What changed since the last checkpoint. `None` removes the key.
pub type StateDelta = BTreeMap<String, Option<Vec<u8>>>;

/// Values are JSON, so that a later release can add fields. The state's record carries the format's version.
pub fn encode_state(value: &impl Serialize) -> Result<Vec<u8>> {
    // Copied to its exact size: there may be one for each table.
    serde_json::to_vec(value).map(|bytes| bytes.as_slice().to_vec()).context(|| "can't encode the state")
}

pub fn decode_state<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).context(|| "can't decode the state")
}
