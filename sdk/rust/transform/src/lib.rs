//! Upper-cases the text columns named in the option `columns`, a comma list.

use inlet_sdk::{Options, Plugin, Result, Row, Shape, Table, TypeKind};

struct UpperCase {
    columns: Vec<String>,
    /// Reused, so that no row allocates.
    buffer: String,
}

impl Plugin for UpperCase {
    fn open(options: &Options) -> Result<Self> {
        Ok(Self { columns: options.list("columns")?, buffer: String::new() })
    }

    // Sees each table before its rows. It could also add, drop or retype columns.
    fn reshape(&self, shape: &mut Shape, _previous: Option<&Table>) -> Result<()> {
        for name in &self.columns {
            if shape.column(name)?.data_type.kind != TypeKind::Text {
                return Err(format!("the column `{name}` isn't text").into());
            }
        }
        Ok(())
    }

    fn row(&mut self, row: &mut Row) -> Result<()> {
        for name in &self.columns {
            // NULL is `None`, and stays so.
            row.set(name, row.text(name)?.map(|text| upper_case(text, &mut self.buffer)))?;
        }
        Ok(())
    }
}

fn upper_case<'a>(text: &str, buffer: &'a mut String) -> &'a str {
    buffer.clear();
    if text.is_ascii() {
        buffer.push_str(text);
        buffer.make_ascii_uppercase();
    } else {
        buffer.extend(text.chars().flat_map(char::to_uppercase));
    }
    buffer
}

inlet_sdk::export_transform!(UpperCase);
