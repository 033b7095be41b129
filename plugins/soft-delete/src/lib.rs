//! Flink CDC's SOFT_DELETE: a delete becomes an insert of the row as it was.
//!
//! It adds no column. A projection with `__data_event_type__` marks the row as `-D`.

use inlet_sdk::{Batch, Converter, Edit, Options, Result, RowKind};

struct SoftDelete;

impl Converter for SoftDelete {
    fn open(_: &Options) -> Result<Self> {
        Ok(Self)
    }

    fn convert(&self, batch: &Batch) -> Result<Edit> {
        let soften = |kind| if kind == RowKind::Delete { RowKind::Insert } else { kind };
        Ok(Edit::new().set_kinds(batch.kinds().into_iter().map(soften)))
    }
}

inlet_sdk::export_converter!(SoftDelete);
