//! The threads that read chunks, each on its own connection, decoding as the rows arrive.

use std::sync::{Arc, Weak};

use crossbeam_channel::{Receiver, Sender, unbounded};
use inlet_core::{ChangeBatch, Context, Error, ErrorKind, Result, RowKind, TableName, Within};

use super::chunk_key::{Bound, ChunkKey};
use super::marks::{LowMark, Marks};
use super::result_rows::ResultFormat;
use crate::binlog::position::Mark;
use crate::client::{Connection, Link, quote_name, quote_table};
use crate::schema::CapturedTable;
use crate::server::Head;
use crate::values::{BatchBuilder, ColumnBuilder};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;
/// A chunk is given up at this many times its planned size, if it can be cut smaller.
const MAX_OVERSHOOT: usize = 2;

pub struct Job {
    pub id: u64,
    pub range: KeyRange,
    pub low_mark: LowMark,
}

pub struct KeyRange {
    pub table: Arc<CapturedTable>,
    /// Not included. `None` is the table's start.
    pub lower: Option<Bound>,
    /// Included. Without it, the worker finds the key that ends a chunk of `rows`.
    pub upper: Option<Bound>,
    pub rows: u64,
    pub planned_bytes: usize,
    /// Gone when the chunk is discarded.
    pub is_wanted: Weak<()>,
}

pub struct Report {
    pub table: TableName,
    pub chunk: u64,
    pub news: News,
}

pub enum News {
    /// Where the chunk ends, so that the next can open. `None` is the table's end.
    Upper(Option<Bound>),
    Read(ChunkRows),
    /// Its rows are much larger than planned, or it's no longer wanted.
    GivenUp,
    /// With the binlog's end then: a schema change before it may be the cause, and discards the chunk.
    Failed(Error, Mark),
}

pub struct ChunkRows {
    pub batches: Vec<ChangeBatch>,
    /// No transaction after it is in the rows.
    pub high_mark: Mark,
}

/// The threads end when the sender is dropped.
pub fn start(count: usize, link: &Link, marks: &Arc<Marks>) -> Result<(Sender<Job>, Receiver<Report>)> {
    let ((job_sender, jobs), (report_sender, reports)) = (unbounded::<Job>(), unbounded());
    for _ in 0..count {
        let (jobs, reports, mut link, marks) =
            (jobs.clone(), report_sender.clone(), link.sibling(), marks.clone());
        let work = move || {
            for job in jobs.iter().filter(|job| job.range.is_wanted.strong_count() > 0) {
                let name = &job.range.table.table.name;
                // Nobody listens when the stream has stopped.
                let report = |news| drop(reports.send(Report { table: name.clone(), chunk: job.id, news }));
                let outcome = run(&job, &mut link, &marks, &report).within(|| format!("copying {name}"));
                report(outcome.unwrap_or_else(|error| {
                    let head =
                        (error.kind() != ErrorKind::Transient).then(|| link.run(Head::read).ok()).flatten();
                    News::Failed(error, head.map(|head| head.mark()).unwrap_or_default())
                }));
            }
        };
        std::thread::Builder::new()
            .name("copy".into())
            .spawn(work)
            .context(|| "can't start a thread for the copy")?;
    }
    Ok((job_sender, reports))
}

fn run(job: &Job, link: &mut Link, marks: &Marks, report: &dyn Fn(News)) -> Result<News> {
    let mut upper = job.range.upper.clone();
    if upper.is_none() {
        upper = link.run(|connection| find_upper(&job.range, connection))?;
        report(News::Upper(upper.clone()));
    }
    let mut has_given_up = false;
    let read = link.run(|connection| {
        marks.wait_until_committed(&job.low_mark, connection)?;
        let batches = select(&job.range, upper.as_ref(), connection, |bytes| {
            has_given_up = job.range.should_give_up_at(bytes);
            has_given_up
        })?;
        Ok(ChunkRows { batches, high_mark: Head::read(connection)?.mark() })
    });
    if has_given_up { Ok(News::GivenUp) } else { read.map(News::Read) }
}

impl KeyRange {
    fn should_give_up_at(&self, bytes: usize) -> bool {
        let can_be_cut = || self.rows > 1 && !ChunkKey::of(&self.table).columns.is_empty();
        self.is_wanted.strong_count() == 0 || (bytes > MAX_OVERSHOOT * self.planned_bytes && can_be_cut())
    }
}

fn from_clause(table: &CapturedTable) -> String {
    format!("{} FORCE INDEX (PRIMARY)", quote_table(&table.table.name))
}

fn find_upper(range: &KeyRange, connection: &mut Connection) -> Result<Option<Bound>> {
    let (table, key) = (&range.table, ChunkKey::of(&range.table));
    if key.columns.is_empty() {
        return Ok(None);
    }
    let (names, after) = (key.names(), key.condition(range.lower.as_ref(), None));
    let sql = format!(
        "SELECT {names} FROM {} WHERE {after} ORDER BY {names} LIMIT 1 OFFSET {}",
        from_clause(table),
        range.rows - 1
    );
    let columns = || key.columns.iter().map(|&index| table.column(index));
    let format = ResultFormat::new(columns())?;
    let mut builders: Vec<_> = columns().map(|column| ColumnBuilder::new(column, 1)).collect();
    connection.for_each_binary_row(&sql, |packet| Ok(format.decode(packet, &mut builders)?))?;
    let values = builders.iter_mut().map(ColumnBuilder::finish).collect::<Result<Vec<_>>>()?;
    if let Some((builder, (_, error))) =
        builders.iter().find_map(|builder| Some((builder, builder.failure.clone()?)))
    {
        return Err(error.within(format!("the key column `{}`", builder.column.definition.name)));
    }
    (!values[0].is_empty()).then(|| ChunkKey::first_bound(&values)).transpose()
}

/// `give_up` hears the bytes so far after each batch. Giving up is an error, which drops the connection.
fn select(
    range: &KeyRange,
    upper: Option<&Bound>,
    connection: &mut Connection,
    mut give_up: impl FnMut(usize) -> bool,
) -> Result<Vec<ChangeBatch>> {
    let table = &*range.table;
    // Named one by one, because `*` leaves out invisible columns.
    let names: Vec<_> = table.definition.columns.iter().map(|column| quote_name(&column.name)).collect();
    let sql = format!(
        "SELECT {} FROM {} WHERE {}",
        names.join(", "),
        from_clause(table),
        ChunkKey::of(table).condition(range.lower.as_ref(), upper)
    );
    let format = ResultFormat::new((0..names.len()).map(|index| table.column(index)))?;
    let origin: Arc<str> = "in the copy".into();
    let new_builder = || BatchBuilder::new(table, BATCH_ROWS.min(range.rows as usize));
    let (mut batches, mut builder, mut bytes) = (Vec::new(), new_builder(), 0);
    connection.for_each_binary_row(&sql, |packet| {
        format.decode(packet, &mut builder.columns)?;
        builder.end_row(RowKind::Insert, 0, 0);
        bytes += packet.len();
        if builder.rows() == BATCH_ROWS || bytes >= BATCH_BYTES {
            batches.push(std::mem::replace(&mut builder, new_builder()).finish(origin.clone())?);
            bytes = 0;
            if give_up(batches.iter().map(ChangeBatch::memory_size).sum()) {
                return Err(Error::fatal("the chunk was given up"));
            }
        }
        Ok(())
    })?;
    batches.push(builder.finish(origin)?);
    Ok(batches)
}
