//! Keeps a sink's tables in step with the pipeline's, as far as the policy allows. It serves any sink.

mod diff;
mod existing;
mod fit;
mod policy;
mod sink_tables;

pub use diff::{by_id, growth, lenient, merged, spelled_as};
pub use fit::{fit, fit_for_now};
pub use policy::{BEHAVIOR, Behavior, ChangeKind, EXCLUDE, EXPANSION, Expansion, INCLUDE, Policy};
pub use sink_tables::{
    Acquaintance, DdlCommand, ExistingTable, ResnapshotPlan, SinkTables, TableRecord, UpstreamTraits,
};
