//! The latest log lines that the page shows: warnings, and those that have a `kind`.

use std::collections::{BTreeMap, VecDeque};

use inlet_core::now_millis;
use parking_lot::Mutex;
use serde::Serialize;

use super::Time;

pub const WARNING: &str = "warning";
pub const SCHEMA: &str = "schema";
pub const SWAP: &str = "swap";

/// Of each kind, so that a change that rolls over the shards pushes out no warning.
const KEPT: usize = 100;
const MAX_MESSAGE_BYTES: usize = 2000;

/// By kind. The log is the whole process's, so this is too.
static EVENTS: Mutex<BTreeMap<String, Latest>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Latest {
    total: u64,
    events: VecDeque<Event>,
}

#[derive(Clone, Serialize)]
pub struct Event {
    /// Counts from 1, over all kinds.
    id: u64,
    time: Time,
    kind: String,
    message: String,
}

pub fn add(kind: &str, message: String) {
    let mut all = EVENTS.lock();
    let id = all.values().map(|latest| latest.total).sum::<u64>() + 1;
    let latest = all.entry(kind.to_owned()).or_default();
    latest.total += 1;
    latest.events.truncate(KEPT - 1);
    let (time, kind, message) = (Time(now_millis()), kind.to_owned(), shortened(message));
    latest.events.push_front(Event { id, time, kind, message });
}

/// Newest first.
pub fn after(id: u64) -> Vec<Event> {
    let all = EVENTS.lock();
    let mut events: Vec<_> =
        all.values().flat_map(|latest| &latest.events).filter(|it| it.id > id).cloned().collect();
    events.sort_by_key(|event| std::cmp::Reverse(event.id));
    events
}

pub fn total(kind: &str) -> u64 {
    EVENTS.lock().get(kind).map_or(0, |latest| latest.total)
}

pub fn shortened(message: String) -> String {
    match message.len() > MAX_MESSAGE_BYTES {
        true => format!("{}…", &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]),
        false => message,
    }
}
