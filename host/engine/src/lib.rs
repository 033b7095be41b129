//! Runs a pipeline: reads its file, carries events from the source to the sink, and takes checkpoints.

mod bus;
mod checkpoint;
mod definition;
mod plan;
mod projection;
mod run;
mod state;

pub use definition::{Definition, Settings, TransformRule};
pub use plan::{Converters, Rules};
pub use run::{Pipeline, StopHandle};
pub use state::StateLog;
