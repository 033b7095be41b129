//! One bucket's batches, from the first that isn't acknowledged.
//!
//! The server takes a writer's batches only in sequence, and recognises its last five. So several may be under way,
//! and after a failure they all go again, from the first, with neither a gap nor a double.

use std::collections::VecDeque;

use crate::format::{BatchBuilder, Rows, SealedBatch};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Stored,
    /// The server expected another sequence from this writer.
    OutOfOrder,
    /// It may have been stored all the same.
    Failed,
}

#[derive(Default)]
pub struct Queue {
    pub leader: Option<i32>,
    pub writer: Option<i64>,
    sealed: VecDeque<SealedBatch>,
    open: Option<Box<BatchBuilder>>,
    /// The number of the first sealed batch, among this writer's.
    first: u64,
    /// How many of the sealed batches are under way, or have failed while others still are.
    sent: usize,
    awaited: usize,
    /// The worst failure among those.
    failure: Option<Outcome>,
}

impl Queue {
    pub fn memory(&self) -> usize {
        self.sealed.iter().map(SealedBatch::memory).sum::<usize>()
            + self.open.as_ref().map_or(0, |open| open.memory())
    }

    pub fn append(&mut self, rows: &Rows, mut picked: &[u32], batch_size: usize) {
        while !picked.is_empty() {
            if self.open.as_ref().is_some_and(|open| !open.suits(rows) || open.size() >= batch_size) {
                self.seal();
            }
            let open = self.open.get_or_insert_with(|| Box::new(BatchBuilder::new(rows)));
            let count = (batch_size.saturating_sub(open.size()) / rows.row_size).clamp(1, picked.len());
            open.append(rows, &picked[..count]);
            picked = &picked[count..];
        }
    }

    fn seal(&mut self) {
        self.sealed.extend(self.open.take().map(|open| open.seal()));
    }

    pub fn can_send(&self, window: usize) -> bool {
        self.failure.is_none() && self.sent < window && (self.sent < self.sealed.len() || self.open.is_some())
    }

    /// Counts the next batch as under way, and gives its number. Only if it `can_send`.
    pub fn start_next(&mut self, writer: i64) -> u64 {
        if self.sent == self.sealed.len() {
            self.seal();
        }
        let number = self.first + self.sent as u64;
        // Sequences wrap round to 0.
        self.sealed[self.sent].stamp(*self.writer.get_or_insert(writer), number as i32 & i32::MAX);
        self.sent += 1;
        self.awaited += 1;
        number
    }

    pub fn bytes(&self, number: u64) -> &[u8] {
        self.sealed[(number - self.first) as usize].bytes()
    }

    /// Gives the writer, if the server has forgotten it. Then this bucket starts again with another.
    pub fn settle(&mut self, number: u64, outcome: Outcome) -> Option<i64> {
        self.awaited -= 1;
        if outcome == Outcome::Stored {
            // Its place in the sequence shows that all before it are stored too.
            let count = (number + 1).saturating_sub(self.first) as usize;
            self.sealed.drain(..count);
            self.first += count as u64;
            self.sent -= count;
        } else {
            self.failure = self.failure.max(Some(outcome));
        }
        if self.awaited > 0 {
            return None;
        }
        let (failure, unstored) = (self.failure.take(), std::mem::take(&mut self.sent));
        if self.sealed.is_empty() {
            self.sealed.shrink_to_fit();
        }
        // Only when no other failure explains the gap, and no later batch turned out to be stored.
        if failure == Some(Outcome::OutOfOrder) && unstored > 0 {
            self.first = 0;
            return self.writer.take();
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use inlet_sdk::RowKind;
    use serde_json::json;

    use super::Outcome::*;
    use super::*;
    use crate::data::nested::tests::column;
    use crate::table::tests::table;

    /// With three batches under way.
    fn queue() -> Queue {
        let table = Rc::new(table(&[], &[], json!({})));
        let columns = [(); 3].map(|()| column("INT", &["1"]));
        let (layout, kinds) = (table.layout().unwrap(), [RowKind::Insert]);
        let rows = Rows { table: &table, layout: &layout, columns: &columns, kinds: &kinds, row_size: 12 };
        let mut queue = Queue::default();
        queue.append(&rows, &[0; 3], 1);
        assert_eq!(start_all(&mut queue, 7), [0, 1, 2]);
        queue
    }

    fn start_all(queue: &mut Queue, writer: i64) -> Vec<u64> {
        std::iter::from_fn(|| queue.can_send(5).then(|| queue.start_next(writer))).collect()
    }

    #[test]
    fn after_a_failure_the_same_batches_go_again_once_all_are_answered() {
        let mut queue = queue();
        let second = queue.bytes(1).to_vec();
        assert_eq!([queue.settle(0, Stored), queue.settle(1, Failed)], [None; 2]);
        assert!(!queue.can_send(5));
        assert_eq!(queue.settle(2, OutOfOrder), None);
        assert_eq!((start_all(&mut queue, 8), queue.bytes(1)), (vec![1, 2], &second[..]));
    }

    #[test]
    fn a_stored_batch_vouches_for_those_before_it() {
        let mut queue = queue();
        assert_eq!(
            [queue.settle(0, OutOfOrder), queue.settle(2, Stored), queue.settle(1, Stored)],
            [None; 3]
        );
        assert_eq!((queue.memory(), queue.can_send(5), queue.writer), (0, false, Some(7)));
    }

    #[test]
    fn a_forgotten_writer_is_replaced() {
        let mut queue = queue();
        let outcomes = [queue.settle(0, Stored), queue.settle(1, OutOfOrder), queue.settle(2, OutOfOrder)];
        assert_eq!(outcomes, [None, None, Some(7)]);
        assert_eq!((start_all(&mut queue, 8), queue.writer), (vec![0, 1], Some(8)));
    }
}
