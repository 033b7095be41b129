//! Sorts a batch's rows by partition and bucket.

use std::collections::HashMap;

use inlet_sdk::{RowKind, SinkError, SinkResult};

use crate::data::{Output, text};
use crate::format::{KeyFormat, Rows};
use crate::intake::value_error;
use crate::table::descriptor::name_fault;

/// Stands between the values in a partition's name.
pub const SEPARATOR: &str = "$";

/// Where rows go when the table has no bucket key.
#[derive(Clone, Copy)]
pub struct Spread {
    first: usize,
    /// Each row goes to the next bucket. Otherwise all go to the first.
    is_round_robin: bool,
}

/// Gives each bucket its turn, table by table.
pub struct Spreader {
    is_round_robin: bool,
    turns: HashMap<i64, usize>,
}

impl Spreader {
    pub fn new(is_round_robin: bool) -> Self {
        Self { is_round_robin, turns: HashMap::new() }
    }

    pub fn next(&mut self, rows: &Rows) -> Spread {
        let turn = self.turns.entry(rows.table.id).or_default();
        let first = std::mem::replace(turn, (*turn + 1) % rows.table.bucket_count);
        Spread { first, is_round_robin: self.is_round_robin }
    }
}

pub struct Routes {
    /// One empty name for a table without partitions.
    partitions: Vec<String>,
    bucket_count: usize,
    /// Rows' indexes, by partition and bucket, and within those in the source's order.
    order: Vec<u32>,
    /// Where each bucket's rows end in `order`.
    ends: Vec<u32>,
}

impl Routes {
    /// Leaves out the rows from before updates.
    pub fn of(rows: &Rows, spread: Spread) -> SinkResult<Self> {
        let (table, format) = (rows.table, rows.table.bucket_format()?);
        let (bucket_count, mut key) = (table.bucket_count, Output::default());
        let may_be_null =
            |&index: &usize| format == KeyFormat::Compacted && !rows.columns[index].validity.is_empty();
        let nullable_keys: Vec<_> = table.bucket_keys.iter().copied().filter(may_be_null).collect();
        let mut partitions = Partitions::default();
        if table.partition_keys.is_empty() {
            partitions.names.push(String::new());
        }
        let mut places = Vec::with_capacity(rows.kinds.len());
        for row in (0..rows.kinds.len()).filter(|&row| rows.kinds[row] != RowKind::UpdateBefore) {
            let partition = if table.partition_keys.is_empty() { 0 } else { partitions.find(rows, row)? };
            let bucket = if table.bucket_keys.is_empty() {
                (spread.first + if spread.is_round_robin { places.len() } else { 0 }) % bucket_count
            } else {
                refuse_null(rows, &nullable_keys, row, "is NULL, which a bucket key can't be")?;
                key.truncate(0);
                format.write(&mut key, rows.columns, &table.bucket_keys, row);
                format.bucket(key.bytes(), bucket_count as u32) as usize
            };
            places.push((row as u32, partition * bucket_count + bucket));
        }

        // A counting sort, in which each bucket's start moves up to its end.
        let mut ends = vec![0; partitions.names.len() * bucket_count];
        places.iter().for_each(|&(_, place)| ends[place] += 1);
        ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let mut order = vec![0; places.len()];
        for (row, place) in places {
            order[ends[place] as usize] = row;
            ends[place] += 1;
        }
        Ok(Self { partitions: partitions.names, bucket_count, order, ends })
    }

    /// Each partition and bucket that has rows, and those.
    pub fn groups(&self) -> impl Iterator<Item = (&str, usize, &[u32])> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).enumerate().filter(|(_, (start, end))| start < end).map(
            |(place, (start, &end))| {
                let partition = self.partitions[place / self.bucket_count].as_str();
                (partition, place % self.bucket_count, &self.order[start as usize..end as usize])
            },
        )
    }
}

/// Finds partitions by their values' bytes, so that each is named only once.
#[derive(Default)]
struct Partitions {
    names: Vec<String>,
    indexes: HashMap<Vec<u8>, usize>,
    key: Output,
    previous_key: Output,
    previous: usize,
}

impl Partitions {
    fn find(&mut self, rows: &Rows, row: usize) -> SinkResult<usize> {
        let keys = &rows.table.partition_keys;
        refuse_null(rows, keys, row, "is NULL, which can't name a partition in Fluss")?;
        self.key.truncate(0);
        KeyFormat::Compacted.write(&mut self.key, rows.columns, keys, row);
        if self.key.bytes() != self.previous_key.bytes() {
            self.previous = match self.indexes.get(self.key.bytes()) {
                Some(&index) => index,
                None => {
                    self.indexes.insert(self.key.bytes().to_vec(), self.names.len());
                    self.names.push(partition_name(rows, row)?);
                    self.names.len() - 1
                }
            };
            std::mem::swap(&mut self.key, &mut self.previous_key);
        }
        Ok(self.previous)
    }
}

fn partition_name(rows: &Rows, row: usize) -> SinkResult<String> {
    let part = |&index: &usize| {
        let value = text::partition_value(&rows.columns[index], row);
        let Some(fault) = name_fault(&value) else { return Ok(value) };
        let problem = format!(
            "is {}, which can't name a partition in Fluss: {fault}",
            text::shown(&rows.columns[index], row)
        );
        Err(value_error(rows.table, rows.columns, index, row, &problem)
            .with_fix("compute a valid value in the rule's `projection`, as with REGEXP_REPLACE, or filter such rows out"))
    };
    Ok(rows.table.partition_keys.iter().map(part).collect::<Result<Vec<_>, SinkError>>()?.join(SEPARATOR))
}

#[inline(always)]
fn refuse_null(rows: &Rows, key: &[usize], row: usize, problem: &str) -> SinkResult<()> {
    match key.iter().find(|&&index| rows.columns[index].is_null(row)) {
        None => Ok(()),
        Some(&index) => Err(value_error(rows.table, rows.columns, index, row, problem)
            .with_fix("give it a value with COALESCE in the rule's `projection`, or filter such rows out")),
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use serde_json::json;

    use super::*;
    use crate::data::nested::tests::column;
    use crate::table::tests::table;

    fn route(partitions: &[&str]) -> SinkResult<Routes> {
        use RowKind::*;
        let table = Rc::new(table(&["a", "p"], &["a"], json!({})));
        let ids = ["300", "1", "1", "300", "300"];
        let columns = [column("INT", &ids), column("INT", &ids), column("STRING", partitions)];
        let (layout, kinds) = (table.layout()?, [Insert, UpdateBefore, UpdateAfter, Insert, Delete]);
        let rows = Rows { table: &table, layout: &layout, columns: &columns, kinds: &kinds, row_size: 1 };
        Routes::of(&rows, Spread { first: 0, is_round_robin: false })
    }

    #[test]
    fn rows_keep_their_order_within_a_bucket() {
        let routes = route(&["x", "x", "x", "y", "x"]).unwrap();
        assert_eq!(
            routes.groups().collect::<Vec<_>>(),
            [("x", 4, &[2][..]), ("x", 5, &[0, 4]), ("y", 5, &[3])]
        );
    }

    #[test]
    fn a_bad_partition_value_is_shown_with_its_key() {
        let error = route(&["x", "x", "x", "y z", "x"]).err().unwrap();
        assert!(
            error.message.starts_with(r#"`c` of d.t, in the row with c = 300, c = "y z", is "y z", which"#)
        );
    }
}
