//! A table's random options, and what each change should do under them.

use std::collections::BTreeMap;

use fastrand::Rng;
use inlet_core::RowKind::{self, Delete, Insert, UpdateAfter, UpdateBefore};

const KEYS: i64 = 400;
const DAYS: i32 = 3;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub id: i64,
    pub day: i32,
    pub amount: Option<i64>,
    pub note: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Engine {
    Deduplicate,
    /// `amount` is the sequence field.
    Sequenced,
    PartialUpdate,
    Sum,
    FirstRow,
    Append,
}

#[derive(Debug)]
pub struct Design {
    engine: Engine,
    pub primary_key: Vec<usize>,
    pub is_partitioned: bool,
    pub options: BTreeMap<&'static str, &'static str>,
}

#[derive(Clone, Default)]
pub struct Rows {
    table: BTreeMap<(i64, i32), Row>,
    /// What the source has, for its old images.
    source: BTreeMap<(i64, i32), Row>,
}

impl Rows {
    pub fn sorted(&self) -> Vec<Row> {
        let mut rows: Vec<_> = self.table.values().cloned().collect();
        rows.sort();
        rows
    }
}

impl Design {
    pub fn random(random: &mut Rng) -> Self {
        use Engine::*;
        let engines =
            [Deduplicate, Deduplicate, Deduplicate, Sequenced, PartialUpdate, Sum, FirstRow, Append];
        let (engine, is_partitioned) = (engines[random.usize(..engines.len())], random.bool());
        let moves_keys =
            is_partitioned && matches!(engine, Deduplicate | PartialUpdate | FirstRow) && random.bool();
        let mut options = BTreeMap::new();
        let mut set = |key, values: &[&'static str]| {
            let value = values[random.usize(..values.len())];
            options.extend((!value.is_empty()).then_some((key, value)));
            value
        };
        let buckets = match engine {
            Append => set("bucket", &["-1", "2"]),
            _ => set("bucket", if moves_keys { &["-1"] } else { &["1", "3", "-1", "-2"] }),
        };
        set("bucket-key", if buckets == "2" { &["id"] } else { &[""] });
        set("dynamic-bucket.target-row-num", &["60", ""]);
        set("postpone.default-bucket-num", &["2", ""]);
        set("num-sorted-run.compaction-trigger", &["2", "3", ""]);
        set("num-sorted-run.stop-trigger", &["2147483647", ""]);
        set("target-file-size", &["1kb", "64kb", ""]);
        set("manifest.merge-min-count", &["3", ""]);
        set("snapshot.num-retained.min", &["1"]);
        set("snapshot.num-retained.max", &["2", "6"]);
        set("write-only", &["", "", "", "true"]);
        set("lookup.cache-max-memory-size", &["0", "2kb", ""]);
        let changelog = match engine {
            Append => "",
            FirstRow => set("changelog-producer", &["", "lookup"]),
            _ => set("changelog-producer", &["", "input", "lookup", "full-compaction"]),
        };
        set("changelog-producer.row-deduplicate", &["", "true"]);
        match changelog {
            "full-compaction" => set("full-compaction.delta-commits", &["", "3"]),
            _ => set("deletion-vectors.enabled", if engine == FirstRow { &[""] } else { &["", "true"] }),
        };
        let removes = !moves_keys && random.bool();
        options.extend(match engine {
            Deduplicate | Append => vec![],
            Sequenced => vec![("sequence.field", "amount")],
            PartialUpdate if removes => {
                vec![("merge-engine", "partial-update"), ("partial-update.remove-record-on-delete", "true")]
            }
            PartialUpdate => vec![("merge-engine", "partial-update"), ("ignore-delete", "true")],
            FirstRow => vec![("merge-engine", "first-row"), ("ignore-delete", "true")],
            Sum => vec![
                ("merge-engine", "aggregation"),
                ("fields.amount.aggregate-function", "sum"),
                ("fields.note.aggregate-function", "max"),
                ("fields.note.ignore-retract", "true"),
            ],
        });
        let primary_key = match engine {
            Append => vec![],
            _ if moves_keys => vec![0],
            _ => vec![0, 1],
        };
        Self { engine, primary_key, is_partitioned, options }
    }

    pub fn option(&self, key: &str) -> &str {
        self.options.get(key).copied().unwrap_or_default()
    }

    /// Between partitions, which aren't in the primary key.
    pub fn moves_keys(&self) -> bool {
        self.primary_key.len() == 1
    }

    pub fn shows_rows_at_once(&self) -> bool {
        let hides_level_0 =
            self.engine == Engine::FirstRow || self.option("deletion-vectors.enabled") == "true";
        let is_postponed = self.option("bucket") == "-2";
        if self.option("write-only") == "true" {
            !hides_level_0 && !is_postponed
        } else {
            hides_level_0 || !is_postponed
        }
    }

    /// Whether each retraction in it has the row as it was.
    pub fn has_exact_changelog(&self) -> bool {
        match self.option("changelog-producer") {
            "input" => self.engine == Engine::Deduplicate && !self.moves_keys(),
            producer => !producer.is_empty(),
        }
    }

    /// One change of the source, which it also applies to `rows`.
    pub fn change(&self, rows: &mut Rows, random: &mut Rng) -> Vec<(RowKind, Row)> {
        let new = Row {
            // Some keys are hot.
            id: if random.bool() { random.i64(0..20) } else { random.i64(0..KEYS) },
            day: random.i32(0..DAYS),
            amount: (self.engine == Engine::Sum || random.u8(..4) > 0).then(|| random.i64(0..50)),
            note: random.bool().then(|| random.u16(..).to_string()),
        };
        let key = match self.engine {
            Engine::Append => (rows.table.len() as i64, 0),
            _ => (new.id, if self.moves_keys() { 0 } else { new.day }),
        };
        // A source without old images only ever inserts.
        let is_blind = self.moves_keys() && random.bool();
        let changes = match rows.source.insert(key, new.clone()).filter(|_| !is_blind) {
            Some(old) if self.engine != Engine::Sequenced && random.u8(..3) == 0 => {
                rows.source.remove(&key);
                vec![(Delete, old)]
            }
            Some(old) if old.day != new.day => vec![(Delete, old), (Insert, new)],
            Some(old) => vec![(UpdateBefore, old), (UpdateAfter, new)],
            None => vec![(Insert, new)],
        };
        for (kind, row) in changes.iter().cloned() {
            let merged = self.merge(rows.table.remove(&key), kind, row);
            rows.table.extend(merged.map(|row| (key, row)));
        }
        changes
    }

    fn merge(&self, old: Option<Row>, kind: RowKind, new: Row) -> Option<Row> {
        let Some(old) = old else { return Some(new).filter(|_| !kind.is_retraction()) };
        Some(match (self.engine, kind.is_retraction()) {
            (Engine::Deduplicate, true) => return None,
            (_, true)
                if kind == Delete && self.option("partial-update.remove-record-on-delete") == "true" =>
            {
                return None;
            }
            (Engine::Sum, true) => Row { amount: Some(old.amount? - new.amount?), ..old },
            (Engine::Sum, false) => {
                Row { amount: Some(old.amount? + new.amount?), note: old.note.max(new.note), ..old }
            }
            (Engine::PartialUpdate, false) => {
                Row { amount: new.amount.or(old.amount), note: new.note.or(old.note), ..old }
            }
            (Engine::Sequenced, false) if new.amount < old.amount => old,
            (Engine::FirstRow, _) | (_, true) => old,
            (_, false) => new,
        })
    }
}
