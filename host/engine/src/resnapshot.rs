//! `inlet resnapshot`: finds the sink tables that a pattern means, and stores the request. A run takes it from there.

use std::collections::BTreeSet;

use inlet_core::{Error, ErrorKind, Need, Report, Result, Selector, TableName, decode_state, encode_state};
use serde::{Deserialize, Serialize};

use crate::evolution::TableRecord;
use crate::owner::PipelineRecord;
use crate::routing::Recipe;
use crate::state::{PIPELINE, RECIPES, RESNAPSHOTS, Scope, StateLog, TABLES};

pub const NO_MATCH: &str = "no table that this pipeline has written matches";

/// What a user asks for.
#[derive(Clone)]
pub struct Resnapshot {
    pub pattern: Selector,
    /// Otherwise a source table stands for all its sink tables.
    pub only_sinks: bool,
    pub overwrites: bool,
}

/// Part of the state's format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub tables: BTreeSet<TableName>,
    pub overwrites: bool,
}

impl Request {
    pub fn key(&self) -> String {
        format!("{RESNAPSHOTS}{}", self.id)
    }

    pub fn entry(&self) -> Result<(String, Vec<u8>)> {
        Ok((self.key(), encode_state(self)?))
    }

    #[must_use]
    pub fn renewed(self) -> Self {
        Self { id: uuid::Uuid::new_v4().to_string(), ..self }
    }

    pub fn store(
        log: &mut StateLog,
        Resnapshot { pattern, only_sinks, overwrites }: &Resnapshot,
    ) -> Result<Self> {
        let mut tables = BTreeSet::new();
        for (key, recipe) in log.entries_under(RECIPES) {
            let is_source = !only_sinks && pattern.matches(&TableName::from_key(&key)?);
            let sinks = decode_state::<Recipe>(&recipe)?.sinks.into_iter().map(|sink| sink.name);
            tables.extend(sinks.filter(|sink| is_source || pattern.matches(sink)));
        }
        if tables.is_empty() {
            return Err(Error::definition(format!("{NO_MATCH} `{}`", pattern.text()))
            .with_fix("name a source table or a sink table, as DATABASE.TABLE: `inlet check` lists them. For a paused one, use `inlet resume --copy`"));
        }
        let request = Self::checked(log, tables, *overwrites)?;
        log.append([(request.key(), Some(encode_state(&request)?))].into()).map(|()| request)
    }

    /// Refuses the tables that would count rows twice.
    pub fn checked(log: &StateLog, tables: BTreeSet<TableName>, overwrites: bool) -> Result<Self> {
        let pipeline = log.get(PIPELINE).unwrap_or_default();
        let mut overwritten = BTreeSet::new();
        for earlier in log.entries_under(RESNAPSHOTS).values() {
            let earlier: Self = decode_state(earlier)?;
            overwritten.extend(earlier.tables.into_iter().filter(|_| earlier.overwrites));
        }
        for sink in decode_state::<PipelineRecord>(&pipeline)?.owner.sinks.iter().filter(|_| !overwrites) {
            for table in tables.difference(&overwritten) {
                let record = log
                    .get(&Scope::of_sink(sink).key(TABLES, table))
                    .as_deref()
                    .map(decode_state::<TableRecord>);
                if let Some(why) = record.transpose()?.and_then(|record| record.why_rows_count) {
                    return Err(needs_overwrite(table, &why));
                }
            }
        }
        Ok(Self { id: String::new(), tables, overwrites }.renewed())
    }
}

/// For a copy that would count rows twice.
pub fn refuse_copy(table: &TableName, why: &str, need: Need, report: &Report) -> Result<()> {
    let refusal = needs_overwrite(table, why);
    if need != Need::Optional {
        return Err(refusal.with_kind(ErrorKind::Fatal).within("a table can't be brought in step"));
    }
    report.warn(refusal);
    Ok(())
}

fn needs_overwrite(table: &TableName, why: &str) -> Error {
    Error::definition(format!(
        "{table} can't be copied again as a difference: {why}, so rows would count twice"
    ))
    .with_fix(format!(
        "`inlet resnapshot {table} --overwrite` replaces all its rows with those that the sources have now. \
         A pattern may then include it"
    ))
}

/// Gives the sink tables.
pub fn resnapshot_while_stopped(mut log: StateLog, wish: &Resnapshot) -> Result<Vec<TableName>> {
    Request::store(&mut log, wish).map(|request| request.tables.into_iter().collect())
}
