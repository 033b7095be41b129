//! What the engine asks of sources, sinks and plugins.

mod catch_up;
mod destination;
mod lake;
pub mod lineage;
mod plugin;
mod plugin_state;
mod progress;
mod resnapshot;
mod sink;
mod source;

pub use catch_up::{CatchUpSource, TableFilter};
pub use destination::{Destination, Guarantee};
pub use lake::{Lake, Obstacle, StoredTable};
pub use plugin::{Component, Plugin, PluginLoader, Shape};
pub use plugin_state::{PluginState, StateMark};
pub use progress::{
    Attention, Checkpoint, Outline, PluginVersion, Progress, ReaderProgress, ReaderState, SourceTable,
    SourceTables, Trouble,
};
pub use resnapshot::{KeptRows, Marker, Publisher, Staging, Survivors};
pub use sink::{Claim, CommitId, PendingWork, RowMatching, RowOwner, Sink, TableHistory, TableRules};
pub use source::{
    Collector, Control, EncodedBatch, Next, Remedy, SchemaChange, Source, SourceContext, Start, Unlogged,
    WideColumns,
};
