//! Commands that errors offer as their fix. The supervisor fills in the table and the way to reach the pipeline.

/// It gets `--overwrite` for a table that needs that.
pub const COPY_AGAIN: &str = "`inlet resnapshot DB.TABLE --state DIR`";
pub const OVERWRITE: &str = "`inlet resnapshot DB.TABLE --overwrite --state DIR`";
pub const RESUME: &str = "`inlet resume DB.TABLE --state DIR`";
/// The key of the `pipeline` section that lets shards overwrite each other's rows.
pub const SHARED_KEYS: &str = "shared-keys.tables";
