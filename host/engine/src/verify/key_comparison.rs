//! What the lake, the binlog and the source say of one key, and whether they agree.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use inlet_core::Result;

use super::compared::ComparedTable;
use super::fingerprints::{self, Event, Side};
use super::{Comparison, Fault};
use inlet_core::hash_partitions::HashPartitions;

/// What one side says.
#[derive(Default)]
struct Account {
    /// The last, or `None` for no row.
    values: Option<Box<[u8]>>,
    added: u64,
    removed: u64,
    /// A scan found a row where there was one already.
    is_doubled: bool,
}

#[derive(Default)]
struct KeyComparison {
    lake: Account,
    log: Account,
    source: Account,
}

/// With the columns that differ.
type Flaw = (Fault, Vec<String>);
type Lowest = BTreeMap<Vec<u8>, Flaw>;

impl KeyComparison {
    fn add(&mut self, tag: u8, values: &[u8]) {
        let (side, event) = fingerprints::read_tag(tag);
        let account = match side {
            Side::Lake => &mut self.lake,
            Side::Log => &mut self.log,
            Side::Source => &mut self.source,
        };
        account.is_doubled |= event == Event::Found && account.values.is_some();
        account.values = (event != Event::Gone).then(|| values.into());
        *(if event == Event::Gone { &mut account.removed } else { &mut account.added }) += 1;
    }

    fn judge_key(&self, compared: &ComparedTable, tally: &mut Comparison) -> Option<Flaw> {
        let Self { lake, log, source } = self;
        let flaw_of = |row: &Account| match (&row.values, &source.values) {
            (None, Some(_)) => Some((Fault::Missing, Vec::new())),
            (Some(_), Some(_)) if source.is_doubled && compared.forbids_shared_keys => {
                Some((Fault::Missing, Vec::new()))
            }
            (Some(_), None) if !compared.keeps_rows => Some((Fault::Extra, Vec::new())),
            (Some(ours), Some(theirs)) if ours != theirs && !source.is_doubled => {
                Some((Fault::Different, fingerprints::differing_columns(compared, ours, theirs)))
            }
            _ => None,
        };
        tally.rows += u64::from(source.values.is_some());
        tally.shared += u64::from(source.is_doubled);
        // A change holds the whole row, so the last one decides what the lake will have.
        let will_be = if log.added + log.removed > 0 { log } else { lake };
        let flaw = flaw_of(will_be).or(lake.is_doubled.then(|| (Fault::Extra, Vec::new())));
        let flaw = flaw.or_else(|| flaw_of(lake).map(|(_, columns)| (Fault::Behind, columns)))?;
        *match flaw.0 {
            Fault::Missing => &mut tally.missing,
            Fault::Extra => &mut tally.extra,
            Fault::Different => &mut tally.different,
            Fault::Behind => &mut tally.behind,
        } += 1;
        Some(flaw)
    }

    /// Without a key, equal rows are counted. The lake may have any number of the logged ones.
    fn judge_count(&self, compared: &ComparedTable, tally: &mut Comparison) -> Option<Flaw> {
        let (held, wanted) = (self.lake.added, self.source.added.saturating_sub(self.source.removed));
        let lacking = wanted.saturating_sub(held);
        let surplus = if compared.keeps_rows { 0 } else { held.saturating_sub(wanted) };
        let (missing, extra) =
            (lacking.saturating_sub(self.log.added), surplus.saturating_sub(self.log.removed));
        tally.rows += wanted;
        tally.missing += missing;
        tally.extra += extra;
        tally.behind += lacking + surplus - missing - extra;
        (missing + extra > 0).then(|| (if missing > 0 { Fault::Missing } else { Fault::Extra }, Vec::new()))
    }
}

/// Fills in the comparisons that nothing has hindered, each with its `limit` lowest keys that differ.
pub fn judge(
    hash_partitions: HashPartitions,
    compared_tables: &[Arc<ComparedTable>],
    comparisons: &mut [Comparison],
    limit: usize,
    memory: usize,
) -> Result<()> {
    let mut open = HashMap::<_, (_, [Lowest; 2])>::new();
    for compared in compared_tables {
        if let comparison @ Comparison { obstacle: None, failure: None, .. } =
            &mut comparisons[compared.number]
        {
            (comparison.has_key, comparison.is_absent) = (compared.has_key(), compared.is_absent);
            comparison.caveats.clone_from(&compared.caveats);
            open.insert(compared.number, (compared, Default::default()));
        }
    }
    hash_partitions.fold(memory, KeyComparison::add, |key, key_comparison| {
        let Some((compared, flaws)) = open.get_mut(&fingerprints::number_in(key)) else { return };
        let judge = if compared.has_key() { KeyComparison::judge_key } else { KeyComparison::judge_count };
        if let Some(flaw) = judge(&key_comparison, compared, &mut comparisons[compared.number]) {
            let flaws = &mut flaws[usize::from(flaw.0 == Fault::Behind)];
            flaws.insert(key.to_vec(), flaw);
            if flaws.len() > limit {
                flaws.pop_last();
            }
        }
    })?;
    for (compared, [wrong, behind]) in open.into_values() {
        let finding =
            |(key, (fault, columns)): (Vec<u8>, Flaw)| fingerprints::finding(compared, &key, fault, columns);
        let comparison = &mut comparisons[compared.number];
        comparison.findings = wrong.into_iter().map(finding).collect::<Result<_>>()?;
        comparison.waiting = behind.into_iter().map(finding).collect::<Result<_>>()?;
    }
    Ok(())
}
