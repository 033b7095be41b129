//! XA transactions between XA PREPARE, which logs their rows, and XA COMMIT or XA ROLLBACK, which logs none.

use std::collections::{BTreeMap, BTreeSet};

use inlet_core::{Result, StateDelta, StateEntries};

use super::spool::Spool;
use crate::cursor::{Cursor, Parsed};

pub const STATE_PREFIX: &str = "xa/";
/// The table patterns that the saved events were chosen by.
pub const SELECTION_KEY: &str = "xa-tables";
/// After a restart, a larger one is read from the binlog again.
const MAX_SAVED_BYTES: u64 = 16 << 20;

/// By id, as XA COMMIT spells it, in lower case. Each has the events of the selected tables.
#[derive(Default)]
pub struct Prepared {
    all: BTreeMap<String, Spool>,
    unsaved: BTreeSet<String>,
    saved: BTreeSet<String>,
    selection: String,
}

impl Prepared {
    /// Under another selection they may lack a table's events, so they're read from the binlog again.
    pub fn restore(state: &StateEntries, selection: String) -> Result<Self> {
        let are_whole = state.get(SELECTION_KEY).is_some_and(|saved| saved == selection.as_bytes());
        let mut prepared = Self { selection, ..Self::default() };
        for (id, saved) in
            state.iter().filter_map(|(key, value)| Some((key.strip_prefix(STATE_PREFIX)?, value)))
        {
            if are_whole {
                prepared.all.insert(id.to_owned(), Spool::restore(saved)?);
            }
            prepared.saved.insert(id.to_owned());
        }
        Ok(prepared)
    }

    pub fn add(&mut self, id: String, events: Spool) {
        self.unsaved.insert(id.clone());
        self.all.insert(id, events);
    }

    pub fn take(&mut self, id: &str) -> Option<Spool> {
        self.unsaved.remove(id);
        self.all.remove(id)
    }

    pub fn take_unsaved(&mut self) -> Result<StateDelta> {
        let key = |id: &String| format!("{STATE_PREFIX}{id}");
        let gone = self.saved.extract_if(.., |id| !self.all.contains_key(id) || self.unsaved.contains(id));
        let mut delta: StateDelta = gone.map(|id| (key(&id), None)).collect();
        for id in std::mem::take(&mut self.unsaved) {
            if let Some(events) = self.all.get_mut(&id).filter(|events| events.bytes() <= MAX_SAVED_BYTES) {
                delta.insert(key(&id), Some(events.save()?));
                delta.insert(SELECTION_KEY.to_owned(), Some(self.selection.clone().into_bytes()));
                self.saved.insert(id);
            }
        }
        Ok(delta)
    }
}

/// Gives the transaction's id, and whether it commits at once.
pub fn read_prepare(mut body: Cursor<'_>) -> Parsed<(String, bool)> {
    let (is_one_phase, format) = (body.u8()? != 0, body.le(4)?);
    let (global, branch) = (body.le(4)? as usize, body.le(4)? as usize);
    let (global, branch) = (hex::encode(body.take(global)?), hex::encode(body.take(branch)?));
    Ok((format!("x'{global}',x'{branch}',{format}"), is_one_phase))
}

pub fn id_in(written: &[u8]) -> String {
    String::from_utf8_lossy(written).trim().to_lowercase()
}
