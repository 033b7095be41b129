//! Tells the status how long the server keeps its binlog, and what its clock says.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};
use inlet_connector::Progress;
use inlet_core::{Context, ReaderId, Result, now_millis};

use crate::client::{Connection, Link};

/// So that an alert ends soon after someone has raised the retention.
const ASK_EVERY: Duration = Duration::from_secs(60);
/// Less may be only the query's own time.
const LEAST_CLOCK_LEAD: i64 = 1000;

/// Asks again and again, until it's dropped.
pub struct Watch {
    _running: Sender<()>,
}

impl Watch {
    /// A server that won't say is read all the same.
    pub fn start(link: &mut Link, progress: Arc<Progress>, reader: ReaderId) -> Result<Self> {
        let tell = move |connection: &mut Connection| -> Result<()> {
            let (retention, lead) = (retention_millis(connection)?, clock_lead(connection)?);
            progress.with_reader(reader, |reader| {
                (reader.retention_millis, reader.clock_lead) = (retention, lead)
            });
            Ok(())
        };
        let _ = link.run(&tell);
        let (link, (running, ended)) = (link.sibling(), bounded(0));
        let watch = move || {
            while ended.recv_timeout(ASK_EVERY) == Err(RecvTimeoutError::Timeout) {
                let _ = link.once(|mut connection| tell(&mut connection).and_then(|()| connection.quit()));
            }
        };
        let thread = std::thread::Builder::new().name("retention".into()).spawn(watch);
        thread.map(|_| Self { _running: running }).context(|| "can't start a thread")
    }
}

fn retention_millis(connection: &mut Connection) -> Result<Option<i64>> {
    // Each version has only some of them.
    let rows = connection.query(
        "SHOW GLOBAL VARIABLES WHERE Variable_name IN \
         ('binlog_expire_logs_auto_purge', 'binlog_expire_logs_seconds', 'expire_logs_days')",
    )?;
    let value = |name: &str| rows.iter().find(|row| row.text(0) == name).map(|row| row.text(1));
    let positive = |name| value(name)?.parse::<f64>().ok().filter(|number| *number > 0.0);
    let seconds =
        positive("binlog_expire_logs_seconds").or(positive("expire_logs_days").map(|days| days * 86_400.0));
    Ok(seconds
        .filter(|_| value("binlog_expire_logs_auto_purge") != Some("OFF"))
        .map(|seconds| (seconds * 1e3) as i64))
}

fn clock_lead(connection: &mut Connection) -> Result<i64> {
    let before = now_millis();
    let theirs = (connection.query_row("SELECT UNIX_TIMESTAMP(NOW(3))")?.number::<f64>(0)? * 1e3) as i64;
    let lead = theirs - theirs.clamp(before, now_millis().max(before));
    Ok(if lead.abs() < LEAST_CLOCK_LEAD { 0 } else { lead })
}
