//! The threads that read tables, each on its own connection, decoding as the rows arrive.

use std::sync::{Arc, Weak};

use crossbeam_channel::{Receiver, Sender, unbounded};
use inlet_core::{ChangeBatch, Context, Error, ErrorKind, Result, RowKind, TableName, Within};

use super::batch_spool::BatchSpool;
use super::chunk_key::{Bound, ChunkKey};
use super::chunked::FIRST_CHUNK_ROWS;
use super::result_rows::ResultFormat;
use super::throttle::Throttle;
use super::watermarks::{LowWatermark, Marks};
use super::whole::Scan;
use crate::binlog::position::Mark;
use crate::client::{Connection, Link, quote_name, quote_table};
use crate::schema::CapturedTable;
use crate::server::Head;
use crate::values::{BatchBuilder, ColumnBuilder};

const BATCH_ROWS: usize = 8192;
/// A NULL takes a bit in a packet, and as much as any value in a batch.
const BATCH_VALUES: usize = 512 << 10;
const BATCH_BYTES: usize = 4 << 20;
/// A chunk is given up at this many times its planned size, if it can be cut smaller.
const MAX_OVERSHOOT: usize = 2;

pub struct Job {
    pub id: u64,
    pub work: Work,
    pub low_watermark: LowWatermark,
}

pub enum Work {
    Chunk(KeyRange),
    Whole(Scan),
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
    pub job: u64,
    pub news: WorkerMessage,
}

pub enum WorkerMessage {
    /// Where the chunk ends, so that the next can open. `None` is the table's end.
    Upper(Option<Bound>),
    Read(ChunkRows),
    /// A scan has its snapshot, and waits for the word that the table was still up to the mark.
    Cut(Mark, Sender<()>),
    Spooled(Box<BatchSpool>),
    /// Its rows are much larger than planned, or it's no longer wanted.
    GivenUp,
    /// With the binlog's end then: a schema change before it may be the cause, and discards the chunk.
    Failed(Error, Mark),
}

pub struct ChunkRows {
    pub batches: Vec<ChangeBatch>,
    /// No transaction after it is in the rows.
    pub high_watermark: Mark,
}

/// A thread at one job.
pub struct Worker<'a> {
    job: &'a Job,
    table: &'a TableName,
    marks: &'a Marks,
    reports: &'a Sender<Report>,
    pub throttle: &'a Throttle,
}

/// The threads end when the sender is dropped.
pub fn start(
    count: usize,
    link: &Link,
    marks: &Arc<Marks>,
    throttle: &Arc<Throttle>,
) -> Result<(Sender<Job>, Receiver<Report>)> {
    let ((job_sender, jobs), (report_sender, reports)) = (unbounded::<Job>(), unbounded());

    for _ in 0..count {
        let (jobs, reports, mut link) = (jobs.clone(), report_sender.clone(), link.sibling());
        let (marks, throttle) = (marks.clone(), throttle.clone());
        let work = move || {
            for job in &jobs {
                let (Work::Chunk(KeyRange { table, is_wanted, .. })
                | Work::Whole(Scan { table, is_wanted, .. })) = &job.work;
                if is_wanted.strong_count() > 0 {
                    let table = &table.table.name;
                    Worker { job: &job, table, marks: &marks, reports: &reports, throttle: &throttle }
                        .run(&mut link);
                }
            }
        };
        std::thread::Builder::new()
            .name("copy".into())
            .spawn(work)
            .context(|| "can't start a thread for the copy")?;
    }
    Ok((job_sender, reports))
}

impl Worker<'_> {
    fn run(&self, link: &mut Link) {
        // The last table's rows may still have to be paid for.
        self.throttle.take(0);
        let outcome = match &self.job.work {
            Work::Chunk(range) => self.read_chunk(range, link),
            Work::Whole(scan) => scan.run(self, link),
        };
        let news = outcome.within(|| format!("copying {}", self.table)).unwrap_or_else(|error| {
            let head = (error.kind() != ErrorKind::Transient).then(|| link.run(Head::read).ok()).flatten();
            WorkerMessage::Failed(error, head.map(|head| head.mark()).unwrap_or_default())
        });
        let rows = if let WorkerMessage::Read(rows) = &news {
            rows.batches.iter().map(ChangeBatch::len).sum()
        } else {
            0
        };
        self.report(news);
        self.throttle.take(rows as u64);
    }

    pub fn report(&self, news: WorkerMessage) {
        // Nobody listens when the stream has stopped.
        let _ = self.reports.send(Report { table: self.table.clone(), job: self.job.id, news });
    }

    /// A condition that makes a SELECT fail on any other server than the stream's, even if it has no rows. A proxy may
    /// send it to a replica that lags, whatever it does with the statements around it.
    pub fn on_own_server(&self) -> String {
        self.job
            .low_watermark
            .server_id
            .map_or("TRUE".to_owned(), |id| format!("EXP(1000 * (@@server_id <> {id})) > 0"))
    }

    pub fn wait_for_low_watermark(&self, connection: &mut Connection) -> Result<()> {
        self.marks.wait_until_committed(&self.job.low_watermark, connection)
    }

    fn read_chunk(&self, range: &KeyRange, link: &mut Link) -> Result<WorkerMessage> {
        let mut upper = range.upper.clone();
        if upper.is_none() {
            upper = link.run(|connection| find_upper(range, connection))?;
            self.report(WorkerMessage::Upper(upper.clone()));
        }
        let clause = format!(
            "{} WHERE {} AND {}",
            ChunkKey::of(&range.table).index_hint(),
            self.on_own_server(),
            ChunkKey::of(&range.table).condition(range.lower.as_ref(), upper.as_ref())
        );
        let mut has_given_up = false;
        let read = link.run(|connection| {
            self.wait_for_low_watermark(connection)?;
            let (mut batches, mut bytes) = (Vec::new(), 0);
            select(&range.table, &clause, range.rows, connection, |batch| {
                has_given_up = range.is_wanted.strong_count() == 0
                    || (bytes > MAX_OVERSHOOT * range.planned_bytes && range.rows > 1 && !batch.is_empty());
                bytes += batch.memory_size();
                batches.push(batch);
                // The error drops the connection, with the rows that are still to come.
                if has_given_up { Err(Error::fatal("the chunk was given up")) } else { Ok(()) }
            })?;
            Ok(ChunkRows { batches, high_watermark: Head::read(connection)?.mark() })
        });
        if has_given_up { Ok(WorkerMessage::GivenUp) } else { read.map(WorkerMessage::Read) }
    }
}

fn find_upper(range: &KeyRange, connection: &mut Connection) -> Result<Option<Bound>> {
    let (table, key) = (&range.table, ChunkKey::of(&range.table));
    let (names, after) = (key.names(), key.condition(range.lower.as_ref(), None));
    let sql = format!(
        "SELECT {names} FROM {} {} WHERE {after} ORDER BY {names} LIMIT 1 OFFSET {}",
        quote_table(&table.table.name),
        key.index_hint(),
        range.rows - 1
    );
    let columns = || key.columns.iter().map(|&index| table.column(index));
    let format = ResultFormat::new(columns(), &table.charsets)?;
    let mut builders: Vec<_> = columns().map(|column| ColumnBuilder::new(column, 1)).collect();
    connection.for_each_binary_row(&sql, |packet| Ok(format.decode(packet, &mut builders)?))?;
    let values = builders.iter_mut().map(ColumnBuilder::finish).collect::<Result<Vec<_>>>()?;
    if let Some((builder, (_, error))) =
        builders.iter().find_map(|builder| Some((builder, builder.failure.clone()?)))
    {
        return Err(error.within(format!("the key column `{}`", builder.column.definition.name)));
    }
    (!values[0].is_empty()).then(|| key.first_bound(&values)).transpose()
}

/// `clause` follows the table's name. A batch has at most `rows`.
pub fn select(
    table: &CapturedTable,
    clause: &str,
    rows: u64,
    connection: &mut Connection,
    mut take: impl FnMut(ChangeBatch) -> Result<()>,
) -> Result<()> {
    // Named one by one, because `*` leaves out invisible columns.
    let names: Vec<_> = table.definition.columns.iter().map(|column| quote_name(&column.name)).collect();
    let sql = format!("SELECT {} FROM {} {clause}", names.join(", "), quote_table(&table.table.name));
    let format = ResultFormat::new((0..names.len()).map(|index| table.column(index)), &table.charsets)?;
    let (origin, rows): (Arc<str>, _) =
        ("in the copy".into(), BATCH_ROWS.min(BATCH_VALUES / names.len()).min(rows as usize));
    // A table's first chunk may be all of it, and very many tables are tiny.
    let expected = if rows as u64 <= FIRST_CHUNK_ROWS { 0 } else { rows };
    let (mut builder, mut bytes) = (BatchBuilder::new(table, expected), 0);
    connection.for_each_binary_row(&sql, |packet| {
        if builder.rows() == rows || bytes >= BATCH_BYTES {
            take(std::mem::replace(&mut builder, BatchBuilder::new(table, rows)).finish(origin.clone())?)?;
            bytes = 0;
        }
        format.decode(packet, &mut builder.columns)?;
        builder.end_row(RowKind::Insert, 0, 0);
        bytes += packet.len();
        Ok(())
    })?;
    take(builder.finish(origin)?)
}
