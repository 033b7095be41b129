//! What Inlet's parts share: schemas, change batches, errors, and the traits that join them.

mod alteration;
mod batch;
mod catch_up;
mod convert;
mod crash;
mod destination;
mod error;
pub mod fix;
pub mod java_text;
pub mod json;
mod lake;
pub mod lineage;
mod memory;
pub mod options;
mod place;
mod plugin;
mod plugin_state;
mod progress;
mod report;
mod resnapshot;
mod retry_policy;
mod schema;
mod selector;
mod sink;
mod source;
mod state;
mod task;
mod type_name;
mod types;
pub mod units;
mod value;
pub mod variables;
mod widening;
mod zone;

pub use alteration::{Alteration, Position};
pub use batch::{ChangeBatch, RowKind};
pub use catch_up::{CatchUpSource, Shard, TableFilter};
pub use convert::{Conversion, Misfit};
pub use crash::CrashPoint;
pub use destination::{Destination, Guarantee, TableChange};
pub use error::{Context, Culprit, Error, ErrorCode, ErrorKind, Result, Within};
pub use fix::{COPY_AGAIN, LIST_TABLES, OVERWRITE, Placeholder, RESUME, SHARED_KEYS, SHOW_TABLE, quoted};
pub use lake::{Lake, Obstacle, StoredTable};
pub use memory::{Gauge, MemoryBudget, MemoryPool, Reservation, Tally};
pub use options::{Form, Key, Mention, Options};
pub use place::{Excerpt, Place, TextFile};
pub use plugin::{Component, Plugin, PluginLoader, ScalarFunction, Shape, checksum};
pub use plugin_state::{PluginState, StateMark};
pub use progress::{
    Attention, Checkpoint, Outline, PluginVersion, Progress, ReaderProgress, ReaderState, SourceTable,
    SourceTables, Trouble,
};
pub use report::{Problem, Report, Severity};
pub use resnapshot::{KeptRows, Marker, Publisher, Staging, Survivors};
pub use retry_policy::{Contact, RetryPolicy};
pub use schema::{Column, Table, TableName};
pub use selector::{NamePattern, Selection, Selector};
pub use sink::{Claim, CommitId, PendingWork, RowMatching, RowOwner, Sink, TableHistory, TableRules};
pub use source::{
    Collector, Control, EncodedBatch, Next, Remedy, SchemaChange, Source, SourceContext, Start, Unlogged,
    WideColumns,
};
pub use state::{StateDelta, StateEntries, decode_state, encode_state};
pub use task::Task;
pub use types::{DataType, RowField};
pub use value::{cell_text, millis_ago, now_millis, visible};
pub use zone::Zone;
