//! Runs a pipeline: reads its file, carries events from the source to the sink, and takes checkpoints.

mod advice;
pub mod allocator;
mod bus;
mod catch_ups;
mod check;
mod checkpoint;
mod definition;
mod evolution;
mod handle;
mod outputs;
mod overview;
mod owner;
mod plugin_sink;
mod plugins;

mod resnapshot;
mod routing;
mod run;
mod savepoint;
mod servers;
mod sink_side;
mod sink_tables;
mod state;
mod supervisor;
mod sync;
mod verify;

pub use advice::Reach;
pub use catch_ups::{confine, confine_with_unopened, request_resume};
pub use check::{Check, Plan, PlannedSink, PlannedSource, Preview};
pub use definition::{Behavior, Policy};
pub use definition::{
    Definition, FILE_KEYS, Inputs, SINK_KEYS, SOURCE_ID, SOURCE_KEYS, Settings, TransformRule,
};
pub use handle::StopHandle;
pub use outputs::JointRules;
pub use overview::{Overview, shortfalls};
pub use owner::Owner;
pub use plugin_sink::{PluginSink, RETRY_TIMEOUT, RetryPolicy};
pub use plugins::{DeadLetters, PLUGIN_KEYS, Plugins, SlotConfig, SwapRequest, Swapper, swap_while_stopped};
pub use resnapshot::{Resnapshot, request_resnapshot};
pub use routing::{Edit, Rules, Verdict};
pub use run::Pipeline;
pub use savepoint::{Restore, Savepoint};
pub use servers::{Servers, states_by_server};
pub use sink_tables::Output;
pub use state::StateLog;
pub use state::pauses::Resume;
pub use state::shards;
pub use supervisor::Supervisor;
pub use verify::{Caveat, Comparison, Fault, Finding, Judgement, StateWatcher, Verification, Verify};
