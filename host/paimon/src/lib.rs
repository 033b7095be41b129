//! Apache Paimon's tables in a filesystem catalog: writing, reading and upkeep.

mod active_table;
mod allowance;
mod alter;
mod catalog;
mod commit;
mod committed;
mod data;
mod engine;
mod format;
pub mod keeper;
mod layout;
mod manifest_merge;
mod options;
mod partition;
mod read;
mod sink;
mod sink_config;
mod table;
mod upkeep;
mod write;

pub use catalog::{WAREHOUSE, tables, warehouse_in};
pub use partition::filter::PartitionNames;
pub use read::SOURCE_KEYS;
pub use read::overview::Overview;
pub use read::scan::{Scan, ScanOptions, Version};
pub use read::source::PaimonSource;
pub use sink::PaimonSink;
pub use sink_config::{KEYS, SinkConfig};
