//! One version of a plugin, at work on one table.

use std::sync::Arc;

use inlet_connector::{Deletes, Shape};
use inlet_core::{ChangeBatch, ErrorKind, Result, RowKind, Table};

use super::{DeadLetters, Slot, Version};

pub struct Stage {
    pub slot: Arc<Slot>,
    version: Arc<Version>,
    pub input: Arc<Table>,
    pub shape: Shape,
}

impl Stage {
    /// `previous` is the input before a schema change.
    pub fn new(slot: Arc<Slot>, input: Arc<Table>, previous: Option<&Table>) -> Result<Self> {
        let version = slot.current();
        if let Some(previous) = previous.filter(|_| slot.is_mask()) {
            version.plugin.reshape(&Arc::new(without_reused_names(&input, previous)), Some(previous))?;
        }
        let shape = Shape::new(version.reshape(&input, previous)?);
        Ok(Self { slot, version, input, shape })
    }

    pub fn is_transform(&self) -> bool {
        self.version.plugin.is_transform()
    }

    pub fn deletes(&self) -> Deletes {
        self.version.plugin.traits().deletes
    }

    pub fn is_stateful(&self) -> bool {
        self.version.plugin.is_stateful()
    }

    /// Gives its answers in order, and adds to `letters` for the rows that it fails on.
    pub fn apply(&self, batch: ChangeBatch, letters: &mut Vec<ChangeBatch>) -> Result<Vec<ChangeBatch>> {
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        // A new version that fails gives way to the old one instead.
        match self.slot.config.dead_letters.as_ref().filter(|_| !self.slot.is_trying(&self.version)) {
            Some(dead_letters) => self.sift(batch, dead_letters, letters),
            None => self.call(batch).map(|answer| vec![answer]),
        }
        .map_err(|error| error.with_kind(ErrorKind::Fatal))
    }

    /// Unlike `apply`, it makes no dead letters.
    pub fn call(&self, batch: ChangeBatch) -> Result<ChangeBatch> {
        let plugin = &self.version.plugin;
        self.version.noting(if self.is_stateful() {
            let mut state = self.slot.state.lock();
            let mark = state.mark();
            plugin.apply(batch, &self.shape, Some(&mut state)).inspect_err(|_| state.undo_to(mark))
        } else {
            plugin.apply(batch, &self.shape, None)
        })
    }

    /// Halves a failing batch until it's one change.
    fn sift(
        &self,
        batch: ChangeBatch,
        dead_letters: &DeadLetters,
        letters: &mut Vec<ChangeBatch>,
    ) -> Result<Vec<ChangeBatch>> {
        let (mut answers, mut untried) = (Vec::new(), vec![batch]);
        while let Some(batch) = untried.pop() {
            match (self.call(batch.clone()), middle(&batch.kinds)) {
                (Ok(answer), _) => answers.push(answer),
                (Err(error), _) if error.kind() == ErrorKind::Transient => return Err(error),
                (Err(error), None) => {
                    let repaired = self.repair(&batch)?;
                    let failed = batch.filter(|row| row == 0 || repaired.is_none())?;
                    letters.push(dead_letters.letter(&self.slot.config.name, &failed, &error));
                    answers.extend(repaired);
                }
                (Err(_), Some(middle)) => {
                    untried.push(batch.clone().filter(|row| row >= middle)?);
                    untried.push(batch.filter(|row| row < middle)?);
                }
            }
        }
        Ok(answers)
    }

    /// An update may mend the value that the plugin fails on. Then its new image alone goes on, as an insert.
    fn repair(&self, change: &ChangeBatch) -> Result<Option<ChangeBatch>> {
        if change.kinds[0] != RowKind::UpdateBefore {
            return Ok(None);
        }
        match self.call(ChangeBatch { kinds: vec![RowKind::Insert], ..change.take(vec![1])? }) {
            Err(error) if error.kind() == ErrorKind::Transient => Err(error),
            outcome => Ok(outcome.ok()),
        }
    }
}

/// A plugin knows columns by name, so it would miss a rename whose old name another column takes at once.
fn without_reused_names(table: &Table, previous: &Table) -> Table {
    let mut shown = table.clone();
    for column in &mut shown.columns {
        let was = previous.column(&column.name).filter(|was| was.id != column.id);
        if was.is_some_and(|was| table.columns.iter().any(|kept| kept.id == was.id)) {
            column.name.push_str(" (new)");
        }
    }
    shown
}

/// Never between the two images of an update.
fn middle(kinds: &[RowKind]) -> Option<usize> {
    let half = kinds.len() / 2;
    Some(half + usize::from(kinds[half] == RowKind::UpdateAfter))
        .filter(|middle| (1..kinds.len()).contains(middle))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_is_never_halved() {
        use RowKind::*;
        assert_eq!(middle(&[Insert]), None);
        assert_eq!(middle(&[UpdateBefore, UpdateAfter]), None);
        assert_eq!(middle(&[UpdateBefore, UpdateAfter, Delete]), Some(2));
        assert_eq!(middle(&[Delete, UpdateBefore, UpdateAfter]), Some(1));
    }
}
