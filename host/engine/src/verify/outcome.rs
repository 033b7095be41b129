//! What a verification finds.

use inlet_connector::Obstacle;
use inlet_core::{Error, TableName};
use serde_json::{Map, Value};

#[derive(Default)]
pub struct Verification {
    /// In the order of their names.
    pub comparisons: Vec<Comparison>,
    /// Those that can't be read back.
    pub other_sinks: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Judgement {
    Equal,
    Different,
    /// It lacks only what the stopped pipeline will do when it runs.
    Behind,
    Unjudged,
    Failed,
}

/// Of one sink's table. The counts are of rows.
#[derive(Default)]
pub struct Comparison {
    pub name: TableName,
    pub sink: String,
    /// Its pipeline is, or has run meanwhile. In a bucket, an idle one looks stopped.
    pub is_running: bool,
    pub obstacle: Option<Obstacle>,
    pub failure: Option<Error>,
    /// The lake has no such table.
    pub is_absent: bool,
    pub has_key: bool,
    /// In the source, after the transforms.
    pub rows: u64,
    pub missing: u64,
    pub extra: u64,
    pub different: u64,
    /// They weren't yet equal, and the binlog has the changes that make them so.
    pub behind: u64,
    /// Keys that several source rows have.
    pub shared: u64,
    /// The first few, by key.
    pub findings: Vec<Finding>,
    /// The first few of those that are behind, by key.
    pub waiting: Vec<Finding>,
    pub caveats: Vec<Caveat>,
}

/// A part of a table that isn't compared.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Caveat {
    /// `None` for the rows that only the lake has.
    pub column: Option<String>,
    pub why: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Missing,
    Extra,
    Different,
    Behind,
}

pub struct Finding {
    pub fault: Fault,
    /// Without a key, the row's first column.
    pub key: Map<String, Value>,
    /// Such as `id=7`.
    pub key_text: String,
    /// Those that differ.
    pub columns: Vec<String>,
}

impl Comparison {
    pub(super) fn new(name: &TableName, sink: &str) -> Self {
        Self { name: name.clone(), sink: sink.to_owned(), ..Self::default() }
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error.about_sink(&self.name));
    }

    pub(super) fn awaits_pipeline(&self) -> bool {
        self.behind > 0 || self.obstacle.as_ref().is_some_and(|obstacle| obstacle.is_passing)
    }

    pub fn faults(&self) -> u64 {
        self.missing + self.extra + self.different
    }

    pub fn judgement(&self) -> Judgement {
        match self {
            Self { failure: Some(_), .. } => Judgement::Failed,
            _ if self.is_absent || self.faults() > 0 => Judgement::Different,
            _ if self.awaits_pipeline() && !self.is_running => Judgement::Behind,
            Self { obstacle: Some(_), .. } => Judgement::Unjudged,
            _ => Judgement::Equal,
        }
    }
}

impl Verification {
    /// Takes in another shard's verification.
    pub fn absorb(&mut self, other: Self) {
        self.comparisons.extend(other.comparisons);
        self.comparisons.sort_by(|a, b| a.name.cmp(&b.name));
        self.other_sinks = other.other_sinks;
    }

    pub fn is_running(&self) -> bool {
        self.comparisons.iter().any(|comparison| comparison.is_running)
    }

    pub fn with(&self, judgement: Judgement) -> impl Iterator<Item = &Comparison> {
        self.comparisons.iter().filter(move |comparison| comparison.judgement() == judgement)
    }

    /// Something was compared, and nothing is known to differ.
    pub fn is_ok(&self) -> bool {
        let [equal, unjudged] = [Judgement::Equal, Judgement::Unjudged].map(|it| self.with(it).count());
        equal > 0 && equal + unjudged == self.comparisons.len()
    }
}
