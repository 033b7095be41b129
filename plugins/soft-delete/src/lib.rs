//! Flink CDC's SOFT_DELETE: a delete becomes an insert of the row as it was.
//!
//! It adds no column. A projection with `__data_event_type__` marks the row as `-D`.

use inlet_sdk::{Batch, Edit, Options, Plugin, Result, RowKind};

struct SoftDelete;

impl Plugin for SoftDelete {
    fn open(_: &Options) -> Result<Self> {
        Ok(Self)
    }

    fn batch(&mut self, batch: &Batch) -> Result<Edit> {
        let kinds = batch.kinds();
        if !kinds.contains(&RowKind::Delete) {
            return Ok(Edit::new());
        }
        let soften = |&kind| if kind == RowKind::Delete { RowKind::Insert } else { kind };
        Ok(Edit::new().set_kinds(kinds.iter().map(soften)))
    }
}

inlet_sdk::export_converter!(SoftDelete);
