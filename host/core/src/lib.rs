//! What Inlet's parts share: schemas, change batches, errors, and the traits that join them.

mod batch;
mod crash;
mod error;
mod memory;
mod options;
mod progress;
mod schema;
mod selector;
mod sink;
mod source;
mod state;
mod task;
mod transform;
mod types;
pub mod units;
mod value;

pub use batch::{ChangeBatch, RowKind};
pub use crash::CrashPoint;
pub use error::{Context, Error, ErrorKind, Result, Within};
pub use memory::{MemoryBudget, MemoryPool, Reservation};
pub use options::{OptionNote, OptionValue, Options, key_matches};
pub use progress::Progress;
pub use schema::{Column, Table, TableName};
pub use selector::Selector;
pub use sink::{CommitId, KeyRule, PendingWork, Sink, TableHistory};
pub use source::{Control, EncodedBatch, Event, Outlet, SchemaChange, Source, SourceContext};
pub use state::{StateDelta, StateEntries, decode_state, encode_state};
pub use task::Task;
pub use transform::Transform;
pub use types::DataType;
pub use value::{cell_text, now_millis};
