//! Drops deletes, so the sink keeps each row as it last was.

use inlet_sdk::{Options, Plugin, Result, Row, RowKind};

struct DropDeletes;

impl Plugin for DropDeletes {
    fn open(_options: &Options) -> Result<Self> {
        Ok(Self)
    }

    fn row(&mut self, row: &mut Row) -> Result<()> {
        if row.kind() == RowKind::Delete {
            row.discard();
        }
        Ok(())
    }
}

inlet_sdk::export_converter!(DropDeletes);
