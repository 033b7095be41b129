//! Finds the changes that a plugin fails on, so that the others can go on.

use std::sync::Arc;

use inlet_core::{ChangeBatch, Error, Result, RowKind};

use super::slot::Slot;

/// Halves a batch that one of these plugins rejects until it's one change, and adds that to `letters`. Gives what
/// `call` makes of the rest, in order.
pub fn sift<T>(
    batch: ChangeBatch,
    slots: &[Arc<Slot>],
    letters: &mut Vec<ChangeBatch>,
    call: impl Fn(&ChangeBatch) -> Result<T>,
) -> Result<Vec<T>> {
    let keeper = |error: &Error| {
        let slot = slots.iter().find(|slot| error.rejecting_plugin() == Some(&slot.config.name));
        slot.and_then(|slot| Some((slot, slot.config.dead_letters.as_ref()?))).ok_or_else(|| error.clone())
    };
    let (mut answers, mut untried) = (Vec::new(), vec![batch]);
    while let Some(batch) = untried.pop() {
        let error = match call(&batch) {
            Ok(answer) => {
                answers.push(answer);
                continue;
            }
            Err(error) => error,
        };
        let (slot, dead_letters) = keeper(&error)?;
        if let Some(middle) = middle(&batch.kinds) {
            untried.push(batch.clone().filter(|row| row >= middle)?);
            untried.push(batch.filter(|row| row < middle)?);
            continue;
        }
        // An update may mend the value that the plugin fails on. Then its new image alone goes on, as an insert.
        let mut mended = None;
        if batch.kinds[0] == RowKind::UpdateBefore {
            let as_insert = ChangeBatch { kinds: vec![RowKind::Insert], ..batch.take(vec![1])? };
            mended = call(&as_insert).map(Some).or_else(|error| keeper(&error).map(|_| None))?;
        }
        let failed = batch.filter(|row| row == 0 || mended.is_none())?;
        letters.push(dead_letters.letter(&slot.config.name, &slot.counters, &failed, &error)?);
        answers.extend(mended);
    }
    Ok(answers)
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
