//! Compaction and expiry, in the background. They derive from committed files alone, so they're
//! in no checkpoint, and can be dropped at any moment.

mod compact;
mod expire;
mod pick;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use inlet_core::{Result, TableName, Task, Within};
use rayon::ThreadPool;

use crate::commit::Author;
use crate::table::OpenTable;

pub struct Upkeep {
    pool: ThreadPool,
    author: Option<Author>,
    cancelled: Arc<AtomicBool>,
    jobs: HashMap<TableName, Job>,
    tidied: Vec<TableName>,
}

struct Job {
    table: Arc<OpenTable>,
    running: Option<Task<()>>,
    /// The table has had a commit since `running` started.
    is_owed: bool,
}

impl Upkeep {
    pub fn new(pool: ThreadPool) -> Self {
        Self { pool, author: None, cancelled: Arc::default(), jobs: HashMap::new(), tidied: Vec::new() }
    }

    pub fn commit_as(&mut self, author: Author) {
        self.author = Some(author);
    }

    pub fn owe(&mut self, name: &TableName, table: &Arc<OpenTable>) {
        let new_job = || Job { table: table.clone(), running: None, is_owed: true };
        self.jobs.entry(name.clone()).or_insert_with(new_job).is_owed = true;
    }

    /// Waits for the table's running work, and starts no more.
    pub fn forget(&mut self, name: &TableName) -> Result<()> {
        self.jobs.remove(name).and_then(|job| job.running).map_or(Ok(()), Task::wait)
    }

    pub fn is_busy_with(&self, name: &TableName) -> bool {
        self.jobs.contains_key(name)
    }

    pub fn take_tidied(&mut self) -> Vec<TableName> {
        std::mem::take(&mut self.tidied)
    }

    /// Collects what's finished and starts what's owed. It waits for a table with too many sorted
    /// runs, and so holds the writer back.
    pub fn tend(&mut self) -> Result<()> {
        self.turn(is_far_behind)
    }

    pub fn finish(&mut self) -> Result<()> {
        while !self.jobs.is_empty() && self.author.is_some() {
            self.turn(|_| Ok(true))?;
        }
        Ok(())
    }

    /// Waits only until the unfinished files are removed.
    pub fn cancel(&mut self) -> Result<()> {
        self.cancelled.store(true, Ordering::Relaxed);
        self.jobs.drain().filter_map(|(_, job)| job.running).try_for_each(Task::wait)
    }

    fn turn(&mut self, must_wait: impl Fn(&OpenTable) -> Result<bool>) -> Result<()> {
        for (name, job) in &mut self.jobs {
            let must_wait = job.running.is_some() && must_wait(&job.table).within(|| name)?;
            if let Some(task) = job.running.take_if(|task| must_wait || task.is_done()) {
                task.wait().within(|| format!("{name}: compaction and expiry"))?;
            }
            if let (true, None, Some(author)) = (job.is_owed, &job.running, self.author.clone()) {
                let (table, cancelled) = (job.table.clone(), self.cancelled.clone());
                job.running = Some(Task::spawn_on(&self.pool, move || tidy(&table, &author, &cancelled)));
                job.is_owed = false;
            }
        }
        let finished = self.jobs.extract_if(|_, job| !job.is_owed && job.running.is_none());
        self.tidied.extend(finished.map(|(name, _)| name));
        Ok(())
    }
}

/// Compacts until no bucket needs it, expiring snapshots as it goes.
fn tidy(table: &OpenTable, author: &Author, cancelled: &AtomicBool) -> Result<()> {
    if table.latest_layout()?.options.write_only {
        return Ok(());
    }
    let is_cancelled = || cancelled.load(Ordering::Relaxed);
    while !is_cancelled() {
        let compacted = compact::one_round(table, author, &is_cancelled)?;
        while !is_cancelled() && expire::one_pass(table)? {}
        if !compacted {
            break;
        }
    }
    Ok(())
}

fn is_far_behind(table: &OpenTable) -> Result<bool> {
    let limit = table.latest_layout()?.options.stop_trigger;
    Ok(table.committed().files.values().any(|files| pick::count_runs(files) > limit))
}
