//! Commits what a two-phase guest has staged, and replays the journal of a stored checkpoint.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use inlet_connector::{CommitId, Commits, Committer, PendingWork};
use inlet_core::{Error, Result, TableName, decode_state};
use inlet_store::Store;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::journal::Sealed;
use crate::retrying::RetryingSink;
use crate::{journal, replay};

/// Part of the state's format.
#[derive(Serialize, Deserialize)]
pub struct Pending {
    /// What a two-phase sink gave, in base64.
    pub staged: Option<String>,
    pub journal: Option<Sealed>,
}

pub struct PluginCommitter {
    guest: Arc<Mutex<RetryingSink>>,
    store: Store,
    has_recovered: bool,
    /// The journal that the last commit finished.
    finished: Option<Sealed>,
}

impl PluginCommitter {
    pub fn new(guest: Arc<Mutex<RetryingSink>>, store: Store) -> Self {
        Self { guest, store, has_recovered: false, finished: None }
    }
}

impl Committer for PluginCommitter {
    fn commit(&mut self, id: &CommitId, work: &[PendingWork]) -> Result<Commits> {
        let pending = work.first().map(|work| decode_state::<Pending>(&work.steps)).transpose()?;
        let Pending { staged, journal } = pending.unwrap_or(Pending { staged: None, journal: None });
        let guest = &mut *self.guest.lock();
        if let Some(staged) = staged {
            guest.commit(id, &BASE64_STANDARD.decode(staged).map_err(Error::fatal)?)?;
        }
        let is_recovery = !std::mem::replace(&mut self.has_recovered, true);
        if is_recovery {
            guest.recover(id)?;
            journal::remove_all_but(&self.store, journal.as_ref())?;
        }
        if let Some(journal) = &journal {
            replay::replay(journal, &self.store, guest, id, is_recovery)?;
        }
        self.finished = journal;
        Ok(Commits::default())
    }

    fn settle(&mut self, _: &[TableName]) -> Result<()> {
        self.finished.take().map_or(Ok(()), |journal| journal.remove(&self.store))
    }
}
