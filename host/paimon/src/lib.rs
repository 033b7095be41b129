//! Apache Paimon's primary-key tables in a filesystem catalog: writing, reading and upkeep.

mod active_table;
mod alter;
mod commit;
mod committed;
mod data;
mod format;
mod layout;
mod options;
mod partition;
mod scan;
mod sink;
mod sink_config;
mod table;
mod upkeep;
mod write;

pub use scan::Scan;
pub use sink::PaimonSink;
pub use sink_config::{KEYS, SinkConfig};
