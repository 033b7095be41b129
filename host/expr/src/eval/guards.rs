//! The forms that evaluate each part only for the rows that earlier parts left open.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::{Live, Node, Outcome, Rows, Values, gather};
use crate::functions::{Relation, rows_where};

/// The rows that still need a value. No part is evaluated once there are none.
struct Open(BooleanBuffer);

impl Open {
    fn new(rows: &Rows, live: Live) -> Self {
        Self(live.cloned().unwrap_or_else(|| BooleanBuffer::new_set(rows.count)))
    }

    fn is_empty(&self) -> bool {
        self.0.count_set_bits() == 0
    }

    /// Closes the open rows among these, and gives them.
    fn close(&mut self, rows: &BooleanBuffer) -> BooleanBuffer {
        let closed = &self.0 & rows;
        self.0 = &self.0 ^ &closed;
        closed
    }
}

pub(super) fn connective(deciding: bool, operands: &[Node], rows: &Rows, live: Live) -> Outcome<Values> {
    let mut open = Open::new(rows, live);
    let mut known = BooleanBuffer::new_set(rows.count);
    for operand in operands {
        if open.is_empty() {
            break;
        }
        let value = operand.evaluate(rows, Some(&open.0))?;
        open.close(&value.rows_that_are(deciding, rows.count));
        known &= &value.present(rows.count);
    }
    Ok(verdicts(deciding, open, &known))
}

fn verdicts(deciding: bool, open: Open, known: &BooleanBuffer) -> Values {
    let decided = !&open.0;
    let nulls = Some(NullBuffer::new(known | &decided)).filter(|nulls| nulls.null_count() > 0);
    Values::column(Arc::new(BooleanArray::new(if deciding { decided } else { open.0 }, nulls)))
}

pub(super) fn case(parts: &[Node], rows: &Rows, live: Live) -> Outcome<Values> {
    let (subject, branches) = match parts {
        [subject, branches @ ..] if parts.len().is_multiple_of(2) => {
            (Some(subject.evaluate(rows, live)?), branches)
        }
        _ => (None, parts),
    };
    let (mut open, mut chosen) = (Open::new(rows, live), Chosen::default());
    for branch in branches.chunks(2) {
        let taken = match branch {
            _ if open.is_empty() => break,
            [when, _] => open.close(&matching(subject.as_ref(), &when.evaluate(rows, Some(&open.0))?, rows)?),
            _ => open.0.clone(),
        };
        if taken.count_set_bits() > 0 {
            chosen.push(branch[branch.len() - 1].evaluate(rows, Some(&taken))?, taken);
        }
    }
    chosen.merge(rows)
}

fn matching(subject: Option<&Values>, when: &Values, rows: &Rows) -> Outcome<BooleanBuffer> {
    match subject {
        Some(subject) => rows_where(Relation::Equal, subject, when, rows.count),
        None => Ok(when.rows_that_are(true, rows.count)),
    }
}

pub(super) fn coalesce(choices: &[Node], rows: &Rows, live: Live) -> Outcome<Values> {
    let (mut open, mut chosen) = (Open::new(rows, live), Chosen::default());
    for choice in choices {
        if open.is_empty() {
            break;
        }
        let value = choice.evaluate(rows, Some(&open.0))?;
        let taken = open.close(&value.present(rows.count));
        chosen.push(value, taken);
    }
    chosen.merge(rows)
}

/// Values, and the rows that take each. A row that takes none gets the first, so there must be one:
/// nothing is evaluated with no live row.
#[derive(Default)]
struct Chosen {
    values: Vec<Values>,
    takers: Vec<BooleanBuffer>,
}

impl Chosen {
    fn push(&mut self, values: Values, takers: BooleanBuffer) {
        self.values.push(values);
        self.takers.push(takers);
    }

    fn merge(mut self, rows: &Rows) -> Outcome<Values> {
        if self.values.len() == 1 {
            return Ok(self.values.remove(0));
        }
        let mut sources = vec![0; rows.count];
        for (source, takers) in self.takers.iter().enumerate().skip(1) {
            takers.set_indices().for_each(|row| sources[row] = source);
        }
        gather(&self.values, sources.into_iter().zip(0..)).map(Values::column)
    }
}
