//! The metadata files, byte for byte as Java reads and writes them.

mod avro;
mod avro_container;
pub mod binary_row;
pub mod datum;
pub mod deletion_vectors;
pub mod field_type;
pub mod hash;
pub mod index;
pub mod manifest;
pub mod schema;
pub mod snapshot;
pub mod stats;
pub mod tag;

/// A name that no other file has, in Paimon's form.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}-{}-0", uuid::Uuid::new_v4())
}

/// The numbers of a folder's files named `<prefix>N`.
fn numbered(store: &inlet_store::Store, folder: &str, prefix: &str) -> inlet_core::Result<Vec<i64>> {
    Ok(store.list(folder)?.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect())
}
