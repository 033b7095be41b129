//! `inlet resnapshot`: finds the sink tables that a pattern means, and stores the request. A run takes it from there.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};
use inlet_core::{
    Control, Error, ErrorKind, Need, Report, Result, Selector, TableName, decode_state, encode_state,
};
use serde::{Deserialize, Serialize};

use crate::evolution::TableRecord;
use crate::owner::PipelineRecord;
use crate::routing::Recipe;
use crate::run::StopHandle;
use crate::state::{PIPELINE, RECIPES, RESNAPSHOTS, Scope, StateLog, TABLES};

const PATIENCE: Duration = Duration::from_secs(300);

/// Part of the state's format.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub tables: BTreeSet<TableName>,
    pub overwrites: bool,
}

/// A call to a running pipeline.
pub struct Call {
    pattern: Selector,
    overwrites: bool,
    /// Gone when the caller has given up.
    reply: Weak<Sender<Result<Vec<TableName>>>>,
}

impl Request {
    pub fn key(&self) -> String {
        format!("{RESNAPSHOTS}{}", self.id)
    }

    /// A source table stands for all its sink tables.
    fn store(log: &mut StateLog, pattern: &Selector, overwrites: bool) -> Result<Self> {
        let mut tables = BTreeSet::new();
        for (key, recipe) in log.entries_under(RECIPES) {
            let is_source = pattern.matches(&TableName::from_key(&key)?);
            let sinks = decode_state::<Recipe>(&recipe)?.sinks.into_iter().map(|sink| sink.name);
            tables.extend(sinks.filter(|sink| is_source || pattern.matches(sink)));
        }
        let Some(pipeline) = log.get(PIPELINE).filter(|_| !tables.is_empty()) else {
            return Err(Error::definition(format!(
                "no table that this pipeline has written matches `{}`",
                pattern.text()
            ))
            .with_fix("name a source table or a sink table, as DATABASE.TABLE: `inlet check` lists them"));
        };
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
        let request = Self { id: uuid::Uuid::new_v4().to_string(), tables, overwrites };
        log.append([(request.key(), Some(encode_state(&request)?))].into()).map(|()| request)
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
pub fn resnapshot_while_stopped(
    mut log: StateLog,
    pattern: &Selector,
    overwrites: bool,
) -> Result<Vec<TableName>> {
    Request::store(&mut log, pattern, overwrites).map(|request| request.tables.into_iter().collect())
}

impl StopHandle {
    /// Returns once the request is stored, with the sink tables.
    pub fn resnapshot(&self, pattern: Selector, overwrites: bool) -> Result<Vec<TableName>> {
        let (reply, replies) = bounded(1);
        let reply = Arc::new(reply);
        // The handle holds a receiver itself.
        let _ = self.calls.0.send(Call { pattern, overwrites, reply: Arc::downgrade(&reply) });
        self.request(Control::Checkpoint);
        replies.recv_timeout(PATIENCE).unwrap_or_else(|_| {
            Err(Error::fatal("the pipeline takes no checkpoints just now")
                .with_fix("see its log, and ask again"))
        })
    }

    /// Call it after a checkpoint, so that the state has all the tables.
    pub(crate) fn answer_calls(&self, log: &mut StateLog, requests: &Sender<Request>) -> Result<()> {
        for Call { pattern, overwrites, reply } in self.calls.1.try_iter() {
            let Some(reply) = reply.upgrade() else { continue };
            match Request::store(log, &pattern, overwrites) {
                Ok(request) => {
                    let _ = reply.send(Ok(request.tables.iter().cloned().collect()));
                    // If the source has ended, the next run takes it from the state.
                    let _ = requests.send(request);
                    self.request(Control::Checkpoint);
                }
                Err(error) if error.kind() == ErrorKind::Definition => _ = reply.send(Err(error)),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
