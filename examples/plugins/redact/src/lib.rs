//! Replaces each value of the text columns in the option `columns` with `***`. NULL stays NULL.

use inlet_sdk::{Batch, Converter, Edit, Options, Result, Value, ValuesBuilder};

struct Redact {
    columns: Vec<String>,
}

impl Converter for Redact {
    fn open(options: &Options) -> Result<Self> {
        let columns = options.get("columns").ok_or("the option `columns` is missing")?;
        Ok(Self { columns: columns.split(',').map(|name| name.trim().to_owned()).collect() })
    }

    fn convert(&self, batch: &Batch) -> Result<Edit> {
        let mut edit = Edit::new();
        for name in &self.columns {
            let index = batch.column_index(name).ok_or_else(|| format!("there's no column `{name}`"))?;
            let values = batch.column(index);
            let mut hidden = ValuesBuilder::new(values.data_type());
            for value in values.iter() {
                hidden.push(if value == Value::Null { value } else { Value::Text("***") })?;
            }
            edit = edit.set_column(index, hidden);
        }
        Ok(edit)
    }
}

inlet_sdk::export_converter!(Redact);
