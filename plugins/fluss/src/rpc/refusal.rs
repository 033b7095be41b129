//! The server's errors, sorted by what happens next.

use std::fmt::Display;
use std::time::{Duration, Instant};

use inlet_sdk::SinkError;

use super::Message;

pub const TABLE_NOT_EXIST: i32 = 7;
pub const OUT_OF_ORDER_SEQUENCE: i32 = 31;
pub const DUPLICATE_SEQUENCE: i32 = 32;
pub const UNKNOWN_WRITER_ID: i32 = 33;
pub const PARTITION_NOT_EXIST: i32 = 36;
pub const PARTITION_ALREADY_EXISTS: i32 = 42;
pub const INVALID_REPLICATION_FACTOR: i32 = 17;
const UNKNOWN_SERVER_ERROR: i32 = -1;
const DATABASE_NOT_EXIST: i32 = 4;

/// How long to repeat a request whose error may or may not pass.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub code: i32,
    message: String,
}

impl Refusal {
    /// From the fields with these numbers, unless they say that all went well.
    pub fn read(message: &Message, code_field: u64, text_field: u64) -> Option<Self> {
        let code = message.optional_int(code_field).filter(|&code| code != 0)? as i32;
        // An unexpected error comes with its stack trace.
        let text = message.text(text_field);
        let cause = text.lines().rev().find_map(|line| line.strip_prefix("Caused by: "));
        let lines: Vec<_> = text.lines().take(1).chain(cause).collect();
        Some(Self { code, message: lines.join(": ") })
    }

    pub fn is_missing_table(&self) -> bool {
        matches!(self.code, TABLE_NOT_EXIST | DATABASE_NOT_EXIST)
    }

    fn is_passing(&self) -> bool {
        match self.code {
            // The network, a timeout, or a batch that was damaged on its way.
            1 | 25 | 3 | 14 => true,
            // A schema, a table or a leader that this server doesn't know of yet, or no longer.
            9 | 12 | 21 | 23 | 24 | 44 | 65 => true,
            // Storage that's failing or busy, or too few replicas.
            10 | 11 | 26 | 27 | 28 | 29 | 70..=73 => true,
            // A login that may be tried again.
            51 => true,
            _ => false,
        }
    }

    /// `action` completes "Fluss can't".
    pub fn to_error(&self, action: impl Display) -> SinkError {
        let separator = if self.message.is_empty() { "" } else { ": " };
        let message = format!("Fluss can't {action}{separator}{} (error {})", self.message, self.code);
        let error = if self.is_passing() { SinkError::retry(message) } else { SinkError::fatal(message) };
        error.with_fix(match self.code {
            2 => "use a cluster of Fluss 0.9 or later",
            13 => "lower `properties.client.writer.batch-size`",
            INVALID_REPLICATION_FACTOR => {
                "start more tablet servers, or lower `properties.table.replication.factor`"
            }
            39 => "correct the sink's `properties.table.*`",
            45 => "drop old partitions, or raise the cluster's `max.partition.num`",
            46 => "check `properties.client.security.protocol`, and the user name and password beside it",
            48 => "grant the user that permission in Fluss",
            49 => "lower `bucket.num`, or raise the cluster's `max.bucket.num`",
            _ => "",
        })
    }
}

/// A server that's starting or stopping gives some errors that would otherwise last. So those get a while to pass.
#[derive(Default)]
pub struct Doubt {
    /// The first and the latest of a run of them.
    span: Option<(Instant, Instant)>,
}

impl Doubt {
    pub fn judge(&mut self, refusal: &Refusal, action: impl Display) -> SinkError {
        let (error, now) = (refusal.to_error(action), Instant::now());
        if !matches!(refusal.code, UNKNOWN_SERVER_ERROR | INVALID_REPLICATION_FACTOR) {
            return error;
        }
        let first =
            self.span.filter(|&(_, latest)| now - latest < BENEFIT_OF_DOUBT).map_or(now, |span| span.0);
        self.span = Some((first, now));
        if now - first < BENEFIT_OF_DOUBT {
            SinkError::retry(error.message).with_fix(error.fix)
        } else {
            error
        }
    }
}
