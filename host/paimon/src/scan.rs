//! Reads a table's current rows.

use std::ops::ControlFlow;

use arrow::array::ArrayRef;
use inlet_core::{Column, Error, ErrorKind, Result, TableName};
use inlet_store::Store;

use crate::committed::Committed;
use crate::data::merge::Merge;
use crate::data::sections::sections;
use crate::format::schema::Schema;
use crate::format::snapshot::Snapshot;
use crate::layout::Layout;
use crate::table;

pub struct Scan {
    layout: Layout,
    committed: Committed,
}

impl Scan {
    pub fn latest(warehouse: &Store, name: &TableName) -> Result<Self> {
        if !warehouse.exists("")? {
            return Err(Error::fatal(format!("there's no folder {}", warehouse.describe("")))
                .with_fix("check --warehouse"));
        }
        let store = table::folder(warehouse, name)?;
        let snapshot = Snapshot::latest(&store)?;
        let schema = Schema::latest(&store)?.ok_or_else(|| {
            Error::fatal(format!("there's no table {name} in {}", warehouse.describe("")))
                .with_fix("check the name, with its letter case")
        })?;
        let layout =
            Layout::new(store, schema).map_err(|error| error.within(name).with_kind(ErrorKind::Fatal))?;
        Ok(Self { committed: Committed::at(&layout.store, snapshot)?, layout })
    }

    pub fn columns(&self) -> &[Column] {
        &self.layout.columns
    }

    /// Hands over the rows in batches: bucket by bucket, and by key within each.
    pub fn for_each(&self, mut take: impl FnMut(&[ArrayRef]) -> Result<ControlFlow<()>>) -> Result<()> {
        for files in self.committed.files.values() {
            for section in sections(&self.layout, files)? {
                let mut merge = Merge::new(&self.layout, section, true)?;
                while let Some(records) = merge.next()? {
                    if take(&records.columns)?.is_break() {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }
}
