//! Whole pipelines, between a source and a sink in memory.

mod evolution;
mod job;
mod recovery;
mod routing;
mod simulation;
