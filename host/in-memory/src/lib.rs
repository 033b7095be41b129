//! A source, a sink, a plugin and a store in memory, so that the engine's rules can be tested in milliseconds.

mod database;
mod lake;
mod plugin;
mod power;
mod sink;
mod source;
mod store;

pub use database::{Database, Entry, Row};
pub use lake::MemoryLake;
pub use plugin::{BROKEN, MemoryLoader};
pub use power::Power;
pub use sink::MemorySink;
pub use source::MemorySource;
pub use store::MemoryStore;
