//! Replaces each value of the text columns in the option `columns` with `***`. NULL stays NULL.

use inlet_sdk::{Options, Plugin, Result, Row};

struct Redact {
    columns: Vec<String>,
}

impl Plugin for Redact {
    fn open(options: &Options) -> Result<Self> {
        Ok(Self { columns: options.list("columns")? })
    }

    fn row(&mut self, row: &mut Row) -> Result<()> {
        for column in &self.columns {
            row.set(column, row.text(column)?.map(|_| "***"))?;
        }
        Ok(())
    }
}

inlet_sdk::export_converter!(Redact);
