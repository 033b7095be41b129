//! IGNORE_DELETE: deletes are dropped, so the sink keeps each row as it last was.

use inlet_sdk::{Batch, Edit, Options, Plugin, Result, RowKind};

struct IgnoreDelete;

impl Plugin for IgnoreDelete {
    fn open(_: &Options) -> Result<Self> {
        Ok(Self)
    }

    fn batch(&mut self, batch: &Batch) -> Result<Edit> {
        let kinds = batch.kinds();
        if !kinds.contains(&RowKind::Delete) {
            return Ok(Edit::new());
        }
        Ok(Edit::new().keep_rows((0..kinds.len()).filter(|&row| kinds[row] != RowKind::Delete)))
    }
}

inlet_sdk::export_converter!(IgnoreDelete);
