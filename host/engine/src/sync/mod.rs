//! Each sink table's sync: whether it equals its sources, needs a resnapshot, or is getting one.

mod request;
mod schedule;
mod state;

pub use request::{Request, needs_overwrite};
pub use schedule::Schedule;
pub use state::{Due, Event, Initiator, Reason, Running, TableSync, Urgency};
